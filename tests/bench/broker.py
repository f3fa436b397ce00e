"""One listener at a time on a Mosquitto of its own, so that nothing retained or queued carries over."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .peers.mqtt import Connection
from .workshop import Command, Workshop

ALARMS, METRICS, STATUS = "levee/bench/plant/alarm", "levee/bench/metrics", "levee/bench/status"
# Gives the command of a listener from the broker's port and a folder of its own.
Starter = Callable[[int, Path], Command]


@dataclass(frozen=True)
class Listener:
    pid: int
    plant: Connection
    seconds_to_ready: float

    def next_on(self, topic: str) -> bytes:
        while (message := self.plant.receive())[0] != topic:
            pass
        return message[1]

    def cpu_seconds(self) -> float:
        return (
            sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{self.pid}/task").glob("*/schedstat")) / 1e9
        )

    def peak_megabytes(self) -> float:
        return peak_megabytes(self.pid)


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


@contextmanager
def running(command: Command) -> Iterator[int]:
    with subprocess.Popen(command, env=os.environ | {"LEVEE_LOG": "error"}) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def connect(port: int) -> Connection:
    for _ in range(100):
        try:
            return Connection(port, ALARMS, METRICS, STATUS)
        except ConnectionRefusedError:
            time.sleep(0.05)
    raise SystemExit("Mosquitto did not start")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def mosquitto_in(folder: Path) -> Iterator[int]:
    """Yields its port."""
    mosquitto = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
    if mosquitto is None:
        raise SystemExit("this job needs Mosquitto: apt install mosquitto")
    port = free_port()
    settings = ["allow_anonymous true", "set_tcp_nodelay true", "max_queued_messages 1000000", "log_dest none"]
    (folder / "mosquitto.conf").write_text("\n".join([f"listener {port} 127.0.0.1", *settings, ""]))
    with running([mosquitto, "-c", folder / "mosquitto.conf"]):
        yield port


@contextmanager
def listening(shop: Workshop, starter: Starter) -> Iterator[Listener]:
    folder = Path(tempfile.mkdtemp(dir=shop.scratch))
    with mosquitto_in(folder) as port:
        plant, start = connect(port), time.perf_counter()
        with plant.socket, running(starter(port, folder)) as pid:
            while plant.receive() != (STATUS, b"online"):
                pass
            yield Listener(pid, plant, time.perf_counter() - start)
