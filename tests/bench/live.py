"""The agent behind a real broker: its CPU and memory, its delay, and its start."""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from .broker import ALARMS, METRICS, Starter, listening
from .models import Model, hours, trained
from .peers.mqtt import publication
from .table import Row, compare, figure
from .workshop import Command, Figures, Workshop, peer, program, require

RATE = 1000
BURST = 20_000
PACED = 3000


def levee_agent(model: Model, port: int, folder: Path) -> Command:
    (folder / "plant.onnx").symlink_to(model.path)
    source = ["--broker", f"mqtt://127.0.0.1:{port}", "--topic", "plant", "--id", "bench", "--metrics-interval", "1s"]
    return [program("levee-agent"), "run", "--model", folder / "plant.onnx", "--state-dir", folder / "state", *source]


def python_agent(model: Model, port: int, _: Path) -> Command:
    return [*peer("agent"), model.path, str(port)]


def echo(port: int, _: Path) -> Command:
    return [*peer("mqtt"), str(port)]


def messages(model: Model, count: int, attacks: range) -> list[bytes]:
    """BATADAL's frames, in some of which a tank holds far more than it can."""
    frames = model.table[model.names].to_dict("records")
    times = hours(count).strftime("%Y-%m-%dT%H:%M:%SZ")
    attack = {"L_T1": 1000.0}
    payloads = ({"time": times[n], **frames[n % len(frames)], **(attack if n in attacks else {})} for n in range(count))
    return [json.dumps(payload, separators=(",", ":")).encode() for payload in payloads]


def paced(packets: list[bytes]) -> Iterator[bytes]:
    start = time.perf_counter()
    for number, packet in enumerate(packets):
        time.sleep(max(0, start + number / RATE - time.perf_counter()))
        yield packet


def cost(shop: Workshop, starter: Starter, payloads: list[bytes], is_paced: bool) -> Figures:
    """The last message raises an alarm, which says that all have been judged."""
    packets, last = [publication("plant", payload) for payload in payloads], json.loads(payloads[-1])["time"]
    with listening(shop, starter) as listener:
        before = listener.cpu_seconds()
        raised: list[str] = []
        for packet in paced(packets) if is_paced else [b"".join(packets)]:
            listener.plant.send(packet)
        while last not in raised:
            event = json.loads(listener.next_on(ALARMS))
            listener.plant.send(b"")
            raised += [event["time"]] if event["state"] == "raised" else []
        cpu = 1e6 * (listener.cpu_seconds() - before) / len(packets)
        return {"cpu": cpu, "memory": listener.peak_megabytes(), "alarms": len(raised)}


def message(shop: Workshop) -> Iterator[Row]:
    model = trained(shop, "autoencoder")
    for is_paced, count in ((False, shop.size(BURST)), (True, shop.size(PACED))):
        payloads = messages(model, count, range(count - 1, 0, -1000))
        sides = [
            partial(cost, shop, partial(agent, model), payloads, is_paced) for agent in (levee_agent, python_agent)
        ]
        ours, theirs = shop.interleave(*sides)
        require(ours["alarms"] == theirs["alarms"], "the agents")
        if is_paced:
            yield compare(f"CPU a message, at {RATE:,} a second", ours["cpu"], theirs["cpu"], "µs", 6)
        else:
            yield compare("CPU a message, back to back", ours["cpu"], theirs["cpu"], "µs", 15)
            yield compare("Peak memory", ours["memory"], theirs["memory"], "MB", 4)


def delays(shop: Workshop, starter: Starter, payloads: list[bytes]) -> Figures:
    """Every message raises or clears the alarm, and so is answered by one event."""
    packets = [publication("plant", payload, number) for number, payload in enumerate(payloads)]
    waits, syncs = [], [0.0]
    with listening(shop, starter) as listener:
        for packet, payload in zip(paced(packets), payloads, strict=True):
            start = time.perf_counter()
            listener.plant.send(packet)
            while (answer := listener.plant.receive())[0] != ALARMS:
                syncs += [json.loads(answer[1])["latency_us"]["disk_sync"]["p99"]] if answer[0] == METRICS else []
            waits.append(1e6 * (time.perf_counter() - start))
            listener.plant.send(b"")
            require(json.loads(answer[1])["time"] == json.loads(payload)["time"], "an alarm")
    return {"p50": float(np.percentile(waits, 50)), "p99": float(np.percentile(waits, 99)), "sync": max(syncs)}


def latency(shop: Workshop) -> Iterator[Row]:
    model = trained(shop, "autoencoder")
    payloads = messages(model, shop.size(PACED), range(0, PACED, 2))
    ours, echoed = shop.interleave(
        *(partial(delays, shop, starter, payloads) for starter in (partial(levee_agent, model), echo))
    )
    for share in ("p50", "p99"):
        cells = (f"Publish to alarm, {share}", figure(ours[share], "µs"), figure(echoed[share], "µs"))
        excess = ours[share] - echoed[share]
        yield (
            Row(*cells, f"{excess:+.0f} µs", "+100 µs", excess <= 100)
            if share == "p99"
            else Row(*cells, f"{excess:+.0f} µs")
        )
    yield Row("The outbox's disk sync, p99", figure(ours["sync"], "µs") if ours["sync"] else "not reported", "", "")


def start(shop: Workshop) -> Iterator[Row]:
    def ready(agent: Callable[[Model, int, Path], Command], kind: str) -> Figures:
        with listening(shop, partial(agent, trained(shop, kind))) as listener:
            return {"ms": 1e3 * listener.seconds_to_ready}

    for kind in ("autoencoder", "consistency", "deep forest"):
        ours, theirs = shop.interleave(partial(ready, levee_agent, kind), partial(ready, python_agent, kind))
        row = compare(f"Start to ready, {kind}", ours["ms"], theirs["ms"], "ms", 10)
        yield Row(row.work, row.ours, row.peer, row.result, "10x and under 100 ms", row.holds and ours["ms"] < 100)
