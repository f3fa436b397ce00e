"""One listener at a time on a Mosquitto of its own, so that nothing retained or queued carries over."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from loopback import Mosquitto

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
    return Connection(port, ALARMS, METRICS, STATUS)


@contextmanager
def listening(shop: Workshop, starter: Starter) -> Iterator[Listener]:
    folder = Path(tempfile.mkdtemp(dir=shop.scratch))
    with Mosquitto(folder) as broker:
        plant, start = connect(broker.port), time.perf_counter()
        with plant.socket, running(starter(broker.port, folder)) as pid:
            while plant.receive() != (STATUS, b"online"):
                pass
            yield Listener(pid, plant, time.perf_counter() - start)
