"""Scoring and reading large CSV files, beside pandas with its pyarrow engine."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from .models import DETECTORS, hours, made_up, trained
from .table import Row, compare
from .workshop import Figures, Workshop, peer, program, require, run, seconds

SCORED_ROWS = 1_000_000
READ_SIGNALS = 50


def write_history(path: Path, table: pd.DataFrame, times: pd.DatetimeIndex) -> None:
    """Repeats the table until every time has a row."""
    block = pa.Table.from_pandas(table, preserve_index=False)
    schema = block.schema.insert(0, pa.field("time", pa.timestamp("s")))
    with csv.CSVWriter(path, schema) as writer:
        for start in range(0, len(times), len(table)):
            part = pa.array(times[start : start + len(table)])
            writer.write(block.slice(0, len(part)).add_column(0, "time", part))


def score(shop: Workshop) -> Iterator[Row]:
    history, rows = shop.scratch / "long.csv", shop.size(SCORED_ROWS)
    write_history(history, trained(shop, DETECTORS[0]).table.drop(columns="time"), hours(rows))
    for kind in DETECTORS:
        yield score_with(shop, kind, history, rows)
    history.unlink()


def score_with(shop: Workshop, kind: str, history: Path, rows: int) -> Row:
    model, our_file, their_file = trained(shop, kind).path, shop.scratch / "ours.csv", shop.scratch / "theirs.csv"
    ours, theirs = shop.interleave(
        lambda: {"seconds": seconds(lambda: run(program("levee"), "score", model, history, into=our_file))},
        lambda: {"seconds": seconds(lambda: run(*peer("score"), model, history, their_file))},
    )
    our_scores, their_scores = (pd.read_csv(file, usecols=["score"])["score"] for file in (our_file, their_file))
    # The peer leaves out the evidence that a consistency model gathers over time, so its scores are others.
    require(len(our_scores) == len(their_scores) == rows, kind)
    require(kind == "consistency" or np.allclose(our_scores, their_scores, rtol=1e-2, atol=1e-3), kind)
    return compare(
        f"{rows:,} rows of BATADAL, {kind}", ours["seconds"], theirs["seconds"], "s", 8 if kind == "consistency" else 3
    )


def read(shop: Workshop) -> Iterator[Row]:
    history, rows = shop.scratch / "wide.csv", shop.size(shop.read_rows)
    times = pd.date_range("2026-01-01", periods=rows, freq="s", unit="s")
    write_history(history, made_up(READ_SIGNALS, 50_000).drop(columns="label"), times)

    def inspect() -> None:
        require(str(rows) in run(program("levee"), "inspect", history).replace(",", ""), "levee inspect")

    def theirs() -> Figures:
        took, count = run(*peer("read"), history).split()
        require(int(count) == rows, "pandas")
        return {"seconds": float(took)}

    levee, pandas = shop.interleave(lambda: {"seconds": seconds(inspect)}, theirs)
    work = f"{rows:,} rows of {READ_SIGNALS} signals, {history.stat().st_size / 1e6:,.0f} MB"
    yield compare(work, levee["seconds"], pandas["seconds"], "s", 1)
    history.unlink()
