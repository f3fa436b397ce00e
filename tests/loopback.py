"""Ports and a Mosquitto on this machine, for the interoperability tests and the benchmark."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import Self

START_SECONDS = 60
_reservations: list[socket.socket] = []


def reserve_port() -> int:
    """A port for a server that sets SO_REUSEADDR, as all of ours do. It refuses connections until one listens.

    The socket stays bound and never listens, so the system gives the port to nobody else, even across a restart.
    """
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    _reservations.append(reservation)
    return int(reservation.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Mosquitto:
    """Open to anyone, with no persistence and no limit on its queues. Its config and log are in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, reserve_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        # Started as root, Mosquitto would become a user who cannot read the folder. Others ignore that line.
        settings = ["user root", "max_queued_messages 0", "set_tcp_nodelay true"]
        settings += [f"listener {self.port} 127.0.0.1", "allow_anonymous true"]
        (folder / "mosquitto.conf").write_text("\n".join([*settings, ""]))
        self.start()

    def start(self) -> None:
        # Debian keeps it in a folder that is not on most users' path.
        program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
        if program is None:
            raise RuntimeError("Mosquitto is not installed: apt install mosquitto")
        log = self.folder / "mosquitto.log"
        with log.open("a") as output:
            self.process = subprocess.Popen([program, "-c", self.folder / "mosquitto.conf"], stderr=output)
        deadline = time.monotonic() + START_SECONDS
        while not is_listening(self.port):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Mosquitto did not start: {log.read_text()}")
            time.sleep(0.01)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
