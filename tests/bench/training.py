"""A step of training or of attack, beside PyTorch."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from .table import Row, compare
from .workshop import PEERS, Workshop, program, run

# What `step_times` calls each job: what the table calls it, and the target.
JOBS = {
    "autoencoder": ("Autoencoder", 3),
    "adversarial": ("Autoencoder, adversarial", 4),
    "sensitivity": ("Autoencoder, sensitivity", 4),
    "mlp": ("MLP", 3),
    "lstm": ("LSTM, one step of 43", 2),
    "lstm_sequence": ("LSTM, 43 steps of one", 3),
    "gan": ("GAN", 4),
    "pgd": ("Attack step", 6),
}


def torch_python() -> Path:
    if named := os.environ.get("BENCH_TORCH_PYTHON"):
        return Path(named)
    folder = Path(os.environ["BENCH_CACHE"]) / "torch"
    if not (folder / "bin/python").exists():
        installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
        if installer is None:
            raise SystemExit("PyTorch comes from conda-forge: install micromamba, or set BENCH_TORCH_PYTHON")
        run(installer, "create", "--yes", "--prefix", folder, "--channel", "conda-forge", "pytorch-cpu=2.13", "numpy")
    return folder / "bin/python"


def run_all(shop: Workshop) -> Iterator[Row]:
    span, python = "0.01" if shop.is_quick else "0.2", torch_python()
    ours, theirs = shop.interleave(
        lambda: json.loads(run(program("step_times"), span)),
        lambda: json.loads(run(python, PEERS / "torch_steps.py", span)),
    )
    for job, (name, target) in JOBS.items():
        for key in ours:
            if key.rpartition("_")[0] == job:
                yield compare(f"{name}, {int(key.rpartition('_')[2]):,} rows", ours[key], theirs[key], "µs", target)
