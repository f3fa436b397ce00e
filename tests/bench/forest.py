"""Fitting 100 trees, beside scikit-learn, LightGBM's rf mode and fastforest."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from fastforest import FastForestClassifier
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split

from .inference import session
from .models import made_up, ton_iot
from .table import Row, compare
from .workshop import THREADS, Figures, Workshop, program, run, seconds

Options = dict[str, Any]

TREES = 100
# A fit that takes this many seconds is steady enough to need no second turn.
LONG_FIT = 3
TARGETS = {"scikit-learn": 10, "LightGBM": 2, "fastforest": 2}
MADE_UP_ROWS = {8: 20_000, 43: 10_000, 500: 3_000}
UNSEEN_ROWS = 10_000


def peers(columns: int, depth: int | None) -> dict[str, Callable[[], Any]]:
    """LightGBM samples columns at each node, as a random forest does. fastforest has no limit on depth."""
    sampling: Options = {"subsample": 0.632, "subsample_freq": 1, "feature_fraction_bynode": math.sqrt(1 / columns)}
    growth: Options = {"num_leaves": 2**depth if depth else 255, "max_depth": depth or -1, "min_child_samples": 1}
    shared: Options = {"n_estimators": TREES, "n_jobs": THREADS, "random_state": 0}
    makers: dict[str, Callable[[], Any]] = {
        "scikit-learn": partial(RandomForestClassifier, max_depth=depth, **shared),
        "LightGBM": partial(
            LGBMClassifier, boosting_type="rf", force_col_wise=True, verbose=-1, **sampling, **growth, **shared
        ),
    }
    return makers if depth else makers | {"fastforest": partial(FastForestClassifier, n_trees=TREES, seed=0)}


def measure(
    shop: Workshop, work: str, table: pd.DataFrame, depth: int | None = None, fitted: float = 0.7, slack: float = 0.001
) -> Iterator[Row]:
    """Fits on a share, or a number, of the rows. Levee's macro F1 on the rest may be `slack` below scikit-learn's."""
    labels = table["label"].to_numpy()
    rows = np.ascontiguousarray(table.drop(columns="label"), dtype=np.float32)
    rows, unseen, labels, truth = train_test_split(rows, labels, train_size=fitted, random_state=0, stratify=labels)
    rows_file, model = shop.scratch / "labelled.f32", shop.scratch / "fitted.onnx"
    np.column_stack([rows, labels]).astype(np.float32).tofile(rows_file)

    def ours() -> Figures:
        took = run(program("forest_fit"), rows_file, str(rows.shape[1]), model, *([str(depth)] if depth else []))
        (probabilities,) = session(model, 1).run(None, {"input": unseen})
        return {"seconds": float(took), "f1": f1_score(truth, probabilities.ravel() > 0.5, average="macro")}

    makers = peers(rows.shape[1], depth)
    latest: dict[str, Figures] = {}

    def theirs(name: str) -> Figures:
        if name not in latest or latest[name]["seconds"] < LONG_FIT:
            forest = makers[name]()
            took = seconds(lambda: forest.fit(rows, labels))
            latest[name] = {"seconds": took, "f1": f1_score(truth, forest.predict(unseen), average="macro")}
        return latest[name]

    levee, *others = shop.interleave(ours, *(partial(theirs, name) for name in makers))
    gap = levee["f1"] - others[0]["f1"]
    accuracies = (f"F1 {levee['f1']:.4f}", f"scikit-learn F1 {others[0]['f1']:.4f}")
    yield Row(f"{work}, {len(rows):,} rows", *accuracies, f"{gap:+.4f}", f"-{slack}", gap >= -slack)
    for name, other in zip(makers, others, strict=True):
        yield compare("", levee["seconds"], other["seconds"], "s", TARGETS[name], f"{name} (F1 {other['f1']:.4f})")


def run_all(shop: Workshop) -> Iterator[Row]:
    flows = ton_iot(shop)
    for name in flows.select_dtypes(exclude="number"):
        flows[name] = pd.factorize(flows[name], sort=True)[0]
    yield from measure(shop, "ToN_IoT", flows)
    yield from measure(shop, "ToN_IoT, deduplicated", flows.drop_duplicates())
    yield from measure(shop, "ToN_IoT, depth 6", flows, depth=6)
    for signals in shop.sizes():
        fitted = shop.size(MADE_UP_ROWS[signals])
        # These labels are noisy, so two seeds of the same forest differ by more.
        table = made_up(signals, fitted + UNSEEN_ROWS)
        yield from measure(shop, f"{signals} made-up signals", table, fitted=fitted, slack=0.01)
