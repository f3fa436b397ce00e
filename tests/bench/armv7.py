"""The instructions that the ARMv7 agent executes for a message, counted from qemu-user's trace."""

import json
import os
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .broker import METRICS, listening
from .live import levee_agent
from .models import CONFIGS, DETECTORS, Model, hours, trained
from .peers.mqtt import publication
from .table import Row
from .workshop import Command, Workshop

QEMU = ["env", "TRACT_CPU_ARM32_NEON=true", "qemu-arm", "-cpu", "cortex-a7", "-L", "/usr/arm-linux-gnueabihf"]
# Not counted: the agent is still filling its window and its caches.
WARM_UP = 200
COUNTED = 1000


def count_instructions(trace: Path, by_function: Counter[bytes]) -> None:
    """qemu lists a block's instructions when it translates it, and then logs each run of it."""
    lengths: dict[int, int] = {}
    block = None
    with trace.open("rb") as lines:
        for line in lines:
            if line.startswith(b"Trace"):
                by_function[line.rpartition(b"] ")[2]] += lengths[int(line.split(b"/", 2)[1], 16)]
            elif line.startswith(b"IN:"):
                block = None
            elif line.startswith(b"0x"):
                if block is None:
                    block = int(line.partition(b":")[0], 16)
                    lengths[block] = 0
                lengths[block] += 1


def packets(model: Model, is_timed: bool) -> list[bytes]:
    frames = model.table[model.names].head(WARM_UP + COUNTED).to_dict("records")
    times = hours(len(frames)).strftime("%Y-%m-%dT%H:%M:%SZ")
    payloads = ({"time": time, **frame} if is_timed else frame for time, frame in zip(times, frames, strict=True))
    return [publication("plant", json.dumps(payload, separators=(",", ":")).encode()) for payload in payloads]


def instructions(shop: Workshop, agent: Path, model: Model, sent: list[bytes]) -> Counter[bytes]:
    by_function: Counter[bytes] = Counter()

    def traced(port: int, folder: Path) -> Command:
        os.mkfifo(trace := folder / "trace")
        threading.Thread(target=count_instructions, args=(trace, by_function), daemon=True).start()
        return [*QEMU, "-d", "in_asm,exec,nochain", "-D", trace, agent, *levee_agent(model, port, folder)[1:]]

    with listening(shop, traced) as listener:
        for start, end in ((0, WARM_UP), (WARM_UP, len(sent))):
            by_function.clear()
            listener.plant.send(b"".join(sent[start:end]))
            while json.loads(listener.next_on(METRICS))["counts"]["frames"] < end:
                pass
        return by_function.copy()


def run_all(shop: Workshop) -> Iterator[Row]:
    agent = Path(os.environ["LEVEE_ARM_AGENT"])
    for kind in CONFIGS:
        model = trained(shop, kind)
        rows = model if kind in DETECTORS else Model(model.path, model.manifest, model.table[model.table.label == 0])
        by_function = instructions(shop, agent, model, packets(rows, kind in DETECTORS))
        profile = (f"{count // COUNTED:8} {name.decode()}" for name, count in by_function.most_common(12))
        print(f"{kind}\n{''.join(profile)}")
        yield Row(f"A message: {kind}, {len(model.names)} signals", f"{by_function.total() // COUNTED:,}", "", "")
