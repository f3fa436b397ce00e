"""Times the console's pages with 1,000 detectors and a million stored events: `python -m bench.console` in `tests/`.

The events reach it through Mosquitto. They make a third of a million alarms over the last 30 days.
"""

import json
import os
import random
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from urllib.request import urlopen

from loopback import Mosquitto, reserve_port

from .broker import connect, peak_megabytes, running
from .peers.mqtt import Connection, publication

DETECTORS, EVENTS, OPEN_ALARMS = 1000, 1_000_000, 300
SPAN_SECONDS = 30 * 86_400
PAGES = {
    "The fleet": "/",
    "One alarm": "/alarms/150000",
    "Past alarms": "/alarms",
    "A search for a word that every alarm has": "/alarms?search=fault",
    "A search for one signal of one agent": "/alarms?search=L_T7+site0042",
    "A filter that nothing passes": "/alarms?status=accepted",
    "Both at once": "/alarms?search=fault&status=accepted",
    "Every detector": "/detectors",
    "One detector": "/detectors/500",
}


def alarm(number: int, chance: random.Random, start: float) -> Iterator[bytes]:
    onset = datetime.fromtimestamp(int(start + SPAN_SECONDS * 3 * number / EVENTS), UTC).isoformat()
    agent, signal, value = f"site{number % DETECTORS:04}", f"L_T{chance.randrange(40)}", round(chance.uniform(0, 9), 2)
    event: dict[str, object] = {
        "id": f"{agent}/plant/{onset}",
        "priority": chance.choice(["low", "medium", "high"]),
        "reason": f"{signal} is {value}, where 3.10 would fit F_PU1. A fault of {signal} alone would explain this",
        "time": onset,
        "onset": onset,
        "score": 2,
        "suspects": [{"signal": signal, "observed": value, "expected": 3.1}],
        "model": "0123456789ab",
        "timing_us": {"decode": 2, "inference": 9, "end_to_end": 20},
    }
    series = {"signal": signal, "observed": [3.1] * 23 + [value], "expected": [3.1] * 24}
    trend = {"start": onset, "period_s": 60, "signals": [series] * 3}
    last = "updated" if number >= EVENTS // 3 - OPEN_ALARMS else "cleared"
    for sequence, state in enumerate(["raised", "updated", last]):
        more = {"sequence": sequence, "state": state, "trend": None if sequence else trend}
        yield publication(f"levee/{agent}/plant/alarm", json.dumps(event | more).encode())


def stored(database: Path) -> int:
    with closing(sqlite3.connect(database)) as connection:
        return int(connection.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0])


def fill(plant: Connection, database: Path) -> None:
    state = {"state": "normal", "reason": "", "blind": False, "missing": [], "shelved": [], "retrain": False}
    for number in range(DETECTORS):
        plant.send(publication(f"levee/site{number:04}/status", b"online" if number % 50 else b"offline"))
        plant.send(publication(f"levee/site{number:04}/plant/state", json.dumps(state | {"model": "0"}).encode()))
    chance, start = random.Random(0), time.time() - SPAN_SECONDS
    for first in range(0, EVENTS // 3 + 1, 1000):
        last = min(first + 1000, EVENTS // 3 + 1)
        plant.send(b"".join(packet for number in range(first, last) for packet in alarm(number, chance, start)))
        while stored(database) < (3 * first if last <= EVENTS // 3 else EVENTS):
            time.sleep(0.01)


def seconds_to_read(url: str) -> float:
    start = time.perf_counter()
    with urlopen(url) as response:
        while response.read(1 << 16):
            pass
    return time.perf_counter() - start


def seconds_to_show(plant: Connection, url: str) -> float:
    """From publishing an alarm until the fleet's page has it."""
    number, start = EVENTS, time.perf_counter()
    plant.send(next(alarm(number, random.Random(0), time.time() - 3 * SPAN_SECONDS)))
    while f"<dd>{OPEN_ALARMS + 2}</dd>" not in urlopen(url).read().decode():
        pass
    return time.perf_counter() - start


def main() -> None:
    levee, port = Path(os.environ["LEVEE_BIN_DIR"]) / "levee", reserve_port()
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder)) as broker:
        plant, database, url = connect(broker.port), Path(folder) / "console.sqlite", f"http://127.0.0.1:{port}"
        flags = ["--broker", broker.url, "--listen", f"127.0.0.1:{port}"]
        with running([levee, "console", "--database", database, *flags]) as pid:
            time.sleep(1)
            start = time.perf_counter()
            fill(plant, database)
            rate = stored(database) / (time.perf_counter() - start)
            print(f"{stored(database)} events at {rate:.0f} a second, in {database.stat().st_size / 1e6:.0f} MB")
            for name, path in PAGES.items():
                times = [1000 * seconds_to_read(url + path) for _ in range(11)]
                print(f"{name}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")
            print(f"From publishing to the page: {1000 * seconds_to_show(plant, url):.0f} ms")
            print(f"Every alarm as CSV: {seconds_to_read(url + '/alarms.csv'):.1f} s")
            print(f"Peak memory: {peak_megabytes(pid):.0f} MB")


if __name__ == "__main__":
    main()
