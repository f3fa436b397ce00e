"""Runs the chosen jobs, prints their tables, and writes them into docs/speed.md."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from . import armv7, files, forest, inference, live, training
from .table import Row, publish, render
from .workshop import Workshop

JOBS: dict[str, Callable[[Workshop], Iterator[Row]]] = {
    "inference": inference.run_all,
    "message": live.message,
    "latency": live.latency,
    "start": live.start,
    "training": training.run_all,
    "forest": forest.run_all,
    "score": files.score,
    "read": files.read,
}
if "LEVEE_ARM_AGENT" in os.environ:
    JOBS["armv7"] = armv7.run_all
# For Levee and for PyTorch. ONNX Runtime has no such switch.
WITHOUT_AVX512 = {
    "TRACT_CPU_ISA": "-avx512f",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("--only", action="append", choices=JOBS, help="run this job; may be repeated")
    parser.add_argument("--data", type=Path, default=os.environ.get("LEVEE_DATA"), help="holds batadal/ and ton_iot/")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side; the median counts")
    parser.add_argument("--read-rows", type=int, default=2_000_000, help="rows in the file of the read job")
    parser.add_argument("--quick", action="store_true", help="one round on little data; writes nothing")
    parser.add_argument("--avx2", action="store_true", help="keep Levee, and the peers that allow it, from AVX-512")
    args = parser.parse_args()
    if args.data is None:
        parser.error("give --data or set LEVEE_DATA")
    os.environ.update(WITHOUT_AVX512 if args.avx2 else {})
    rows: list[Row] = []
    with tempfile.TemporaryDirectory(dir=os.environ["BENCH_CACHE"]) as scratch:
        shop = Workshop(Path(scratch), args.data, 1 if args.quick else args.rounds, args.read_rows, args.quick)
        for job in args.only or JOBS:
            measured = list(JOBS[job](shop))
            print(f"## {job}\n\n{render(measured)}\n", flush=True)
            if not args.quick:
                publish(job, measured)
            rows += measured
    missed = [row for row in rows if row.holds is False]
    print(f"{len(missed)} of {sum(row.holds is not None for row in rows)} targets missed")
    return 1 if missed and not args.quick else 0


sys.exit(main())
