"""What every job needs: the binaries, a scratch folder, and turns for each side."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
THREADS = 2
Figures = Mapping[str, float]
Command = list[str | Path]


@dataclass(frozen=True)
class Workshop:
    scratch: Path
    data: Path
    rounds: int
    read_rows: int
    is_quick: bool

    def size(self, full: int) -> int:
        return full // 20 if self.is_quick else full

    def sizes(self) -> tuple[int, ...]:
        """Numbers of signals that nothing was tuned on."""
        return (8,) if self.is_quick else (8, 43, 500)

    def interleave(self, *sides: Callable[[], Figures]) -> list[Figures]:
        """Lets the sides take turns, so that a slow spell hits them all. Gives each side's medians."""
        turns = zip(*([side() for side in sides] for _ in range(self.rounds)), strict=True)
        return [{key: statistics.median(turn[key] for turn in side) for key in side[0]} for side in turns]


def program(name: str) -> Path:
    folder = Path(os.environ["LEVEE_BIN_DIR"]).resolve()
    return folder / name if (folder / name).exists() else folder / "examples" / name


def peer(name: str) -> Command:
    return [sys.executable, PEERS / f"{name}.py"]


def run(*command: str | Path, into: Path | None = None) -> str:
    """Runs a command on two threads. Its output is returned, or written to `into`."""
    environment = os.environ | {"RAYON_NUM_THREADS": str(THREADS), "OMP_NUM_THREADS": str(THREADS)}
    with open(into or os.devnull, "wb") as file:
        stdout = file if into else subprocess.PIPE
        done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=environment, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout or ""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def require(agrees: object, work: str) -> None:
    if not agrees:
        raise SystemExit(f"{work}: the answers differ, so the times mean nothing")
