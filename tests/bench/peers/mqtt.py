"""The least MQTT 3.1.1 that a stopwatch needs; paho would add more delay than is being measured.

As a program, `mqtt.py PORT` echoes each of the plant's messages as an alarm, at QoS 1.
"""

import socket
import sys

CONNECT, PUBLISH, PUBACK, SUBSCRIBE, SUBACK = 0x10, 0x30, 0x40, 0x82, 0x90


def packet(header: int, body: bytes) -> bytes:
    head, length = bytearray([header]), len(body)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + body


def text(value: str) -> bytes:
    return len(value).to_bytes(2) + value.encode()


def publication(topic: str, payload: bytes, number: int | None = None) -> bytes:
    """With a number it goes at QoS 1."""
    if number is None:
        return packet(PUBLISH, text(topic) + payload)
    return packet(PUBLISH | 2, text(topic) + (number % 65_535 + 1).to_bytes(2) + payload)


class Connection:
    def __init__(self, port: int, *topics: str) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.incoming, self.owed = self.socket.makefile("rb"), b""
        self.send(packet(CONNECT, text("MQTT") + bytes([4, 2, 0, 0]) + text("")))
        self.send(packet(SUBSCRIBE, b"\0\1" + b"".join(text(topic) + b"\1" for topic in topics)))
        while self.read()[0] != SUBACK:
            pass

    def send(self, packets: bytes) -> None:
        """Acknowledgements go along, which spares a system call."""
        self.socket.sendall(packets + self.owed)
        self.owed = b""

    def receive(self) -> tuple[str, bytes]:
        while True:
            header, body = self.read()
            if header & 0xF0 == PUBLISH:
                end = 2 + int.from_bytes(body[:2])
                start = end + 2 if header & 6 else end
                self.owed += packet(PUBACK, body[end:start]) if header & 6 else b""
                return body[2:end].decode(), body[start:]

    def read(self) -> tuple[int, bytes]:
        (header, byte), shift = self.incoming.read(2), 7
        length = byte & 127
        while byte & 128:
            (byte,) = self.incoming.read(1)
            length, shift = length | (byte & 127) << shift, shift + 7
        return header, self.incoming.read(length)


def echo(port: int) -> None:
    connection = Connection(port, "plant")
    connection.send(publication("levee/bench/status", b"online"))
    for number in range(sys.maxsize):
        connection.send(publication("levee/bench/plant/alarm", connection.receive()[1], number))


if __name__ == "__main__":
    echo(int(sys.argv[1]))
