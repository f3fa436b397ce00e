"""A Modbus TCP server and an OPC UA server that play a history file on loopback, as a PLC would.

The row that a server shows follows from the clock alone, so a test knows what any stamped sample must hold. To try
docs/plc.md without a PLC:

    python tests/interop/plc_servers.py modbus history.csv --port 5020 --period-ms 100 --tags plc1.tags
"""

import argparse
import asyncio
import csv
import logging
import struct
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asyncua import Server, ua
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.permission_rules import User, UserRole
from cryptography.x509.oid import ExtendedKeyUsageOID
from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

UNIT = 7
USER = "levee"
PASSWORD = 'a "read-only" secret'
READ_CODES = {"coil": 1, "discrete": 2, "holding": 3, "input": 4}
STRUCT_CODES = {"int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "float32": "f"}
TABLE_SIZE = 256


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def read_rows(path: Path) -> list[dict[str, float]]:
    """The signals in each row of a history file."""
    with path.open(newline="") as file:
        return [{k: float(v) for k, v in row.items() if k not in ("time", "label")} for row in csv.DictReader(file)]


class Playback:
    """Shows a row for each period, and stays at the last.

    With a `start_file`, it stays at row 0 until that file exists, and reads the start from it.
    """

    def __init__(self, rows: list[dict[str, float]], period_ms: int, start_file: Path | None) -> None:
        self.rows = rows
        self.period_ms = period_ms
        self.start_file = start_file
        self.start_ms = None if start_file else now_ms() // period_ms * period_ms

    def row(self) -> dict[str, float]:
        if self.start_ms is None:
            if not (self.start_file and self.start_file.exists()):
                return self.rows[0]
            self.start_ms = int(self.start_file.read_text())
        index = (now_ms() - self.start_ms) // self.period_ms
        return self.rows[min(max(index, 0), len(self.rows) - 1)]


@dataclass
class ModbusTag:
    """Where a signal is kept and how it is encoded."""

    name: str
    table: str
    address: int
    type: str = ""
    order: str = ""
    scale: float = 1
    offset: float = 0
    bit: int = 0

    def line(self) -> str:
        options = {"order": self.order, "scale": self.scale != 1 and self.scale, "offset": self.offset, "bit": self.bit}
        words = [f"{key}={value}" for key, value in options.items() if value]
        return " ".join([self.name, self.table, str(self.address), self.type, *words])

    def registers(self, value: float) -> list[int]:
        raw = (value - self.offset) / self.scale
        if self.bit:
            # Every other bit is the opposite, so that reading the wrong one shows.
            raw = 1 << self.bit if value else 0xFFFF ^ 1 << self.bit
        packed = struct.pack(">" + STRUCT_CODES[self.type], raw if self.type == "float32" else round(raw))
        wire = bytes(packed["ABCD".index(letter)] for letter in self.order) if self.order else packed
        return list(struct.unpack(f">{len(wire) // 2}H", wire))


def modbus_tags(names: list[str]) -> list[ModbusTag]:
    """Spreads the built-in plant's signals over every table, type and byte order."""
    tags = [
        ModbusTag("S_PU1", "coil", 3),
        ModbusTag("S_PU2", "coil", 4),
        ModbusTag("S_PU3", "discrete", 17),
        ModbusTag("S_V1", "input", 10, "uint16", bit=9),
        ModbusTag("L_T1", "input", 11, "uint16", scale=0.0002),
        ModbusTag("L_T2", "input", 12, "int16", scale=0.01, offset=50),
        ModbusTag("P_D1", "input", 13, "int32", "CDAB", scale=0.0001, offset=100),
        ModbusTag("P_D2", "input", 15, "uint32", scale=0.0001),
    ]
    floats = [name for name in names if name not in {tag.name for tag in tags}]
    orders = ["ABCD", "CDAB", "BADC", "DCBA"]
    return tags + [ModbusTag(name, "holding", 100 + 2 * i, "float32", orders[i % 4]) for i, name in enumerate(floats)]


async def serve_modbus(playback: Playback, port: int, tag_file: Path) -> None:
    """Prints the function code of each request the first time that it comes."""
    tags = modbus_tags(list(playback.rows[0]))
    seen = set()

    def trace(sending: bool, pdu: Any) -> Any:
        if not sending and pdu.function_code not in seen:
            seen.add(pdu.function_code)
            print(f"request {pdu.function_code}", flush=True)
        return pdu

    async def refresh(code: int, start: int, _address: int, _count: int, table: list[int], _: Any) -> ExcCodes | None:
        row = playback.row()
        for tag in tags:
            if READ_CODES[tag.table] != code:
                continue
            if tag.type:
                for index, register in enumerate(tag.registers(row[tag.name]), tag.address - start):
                    table[index] = register
            else:
                word, bit = divmod(tag.address, 16)
                table[word] = table[word] & ~(1 << bit) | int(row[tag.name]) << bit
        return None

    def bits() -> list[SimData]:
        return [SimData(0, values=[False] * TABLE_SIZE, datatype=DataType.BITS)]

    def registers() -> list[SimData]:
        return [SimData(0, values=[0] * TABLE_SIZE, datatype=DataType.REGISTERS)]

    device = SimDevice(UNIT, (bits(), bits(), registers(), registers()), action=refresh)
    server = ModbusTcpServer(device, address=("127.0.0.1", port), trace_pdu=trace)
    await server.serve_forever(background=True)
    tag_file.write_text("".join(f"{tag.line()}\n" for tag in tags))
    print("listening", flush=True)
    await asyncio.Event().wait()


class OneUser:
    """An asyncua user manager that admits only USER."""

    def get_user(self, _server: Any, username: Any = None, password: Any = None, certificate: Any = None) -> Any:
        return User(role=UserRole.User) if (username, password) == (USER, PASSWORD) else None


async def serve_opcua(playback: Playback, port: int, tag_file: Path, secure: bool) -> None:
    """Beside the plant, `ns=2;s=Uncertain` has a value of uncertain quality and `ns=2;s=Count` is an Int64."""
    server = Server(user_manager=OneUser()) if secure else Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    if secure:
        key, certificate, uri = tag_file.with_name("server.pem"), tag_file.with_name("server.der"), "urn:levee:test"
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        await setup_self_signed_certificate(key, certificate, uri, "127.0.0.1", uses, {})
        await server.set_application_uri(uri)
        await server.load_certificate(certificate)
        await server.load_private_key(key)
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
    else:
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    namespace = await server.register_namespace("urn:levee:plant")

    async def add(identifier: str, read: Any) -> str:
        node_id = ua.NodeId(identifier, namespace)
        await server.nodes.objects.add_variable_with_id(node_id, ua.QualifiedName(identifier, namespace), read().Value)
        server.set_attribute_value_callback(node_id, lambda *_: read())
        return node_id.to_string()

    def reading(name: str) -> ua.DataValue:
        value = playback.row()[name]
        if name.startswith("S_"):
            return ua.DataValue(ua.Variant(bool(value), ua.VariantType.Boolean))
        return ua.DataValue(ua.Variant(value, ua.VariantType.Float if name < "L" else ua.VariantType.Double))

    lines = []
    for name in playback.rows[0]:
        # Quotes as in Siemens' identifiers, and a space.
        node_id = await add(f'"Water works"."{name}"', lambda name=name: reading(name))
        lines.append(f"{name} {node_id}\n")
    uncertain = ua.StatusCode(ua.StatusCodes.UncertainLastUsableValue)
    await add("Uncertain", lambda: ua.DataValue(ua.Variant(1.5, ua.VariantType.Double), uncertain))
    await add("Count", lambda: ua.DataValue(ua.Variant(-5_000_000_000, ua.VariantType.Int64)))
    async with server:
        tag_file.write_text("".join(lines))
        print("listening", flush=True)
        await asyncio.Event().wait()


def main() -> None:
    parser = argparse.ArgumentParser(description="Play a history file of the built-in plant as a PLC")
    parser.add_argument("protocol", choices=["modbus", "opcua"])
    parser.add_argument("history", type=Path)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--period-ms", type=int, default=1000)
    parser.add_argument("--tags", type=Path, required=True, help="where to write the tag list")
    parser.add_argument("--start-file", type=Path, help="holds the Unix time of row 0 in ms [default: start now]")
    parser.add_argument("--secure", action="store_true", help="OPC UA: require encryption and a login")
    args = parser.parse_args()
    logging.basicConfig(level=logging.ERROR)
    playback = Playback(read_rows(args.history), args.period_ms, args.start_file)
    if args.protocol == "modbus":
        asyncio.run(serve_modbus(playback, args.port, args.tags))
    else:
        asyncio.run(serve_opcua(playback, args.port, args.tags, args.secure))


if __name__ == "__main__":
    main()
