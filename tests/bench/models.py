"""The data that is timed, and the models that `levee train` makes of it."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pandas as pd
from numpy.typing import NDArray

from .workshop import Workshop, program, run

Floats = NDArray[np.float32]

# The time of a network does not depend on how well it has learned.
CONFIGS = {
    "consistency": 'model = "consistency"',
    "autoencoder": 'model = "autoencoder"\nautoencoder = { epochs = 5, off_delay = 0 }',
    "mlp": 'model = "mlp"\nclassifier.epochs = 1',
    "lstm": 'model = "lstm"\nclassifier.epochs = 1',
    "deep forest": 'model = "forest"',
    "shallow forest": 'model = "forest"\nforest.max_depth = 6',
}
DETECTORS = ("consistency", "autoencoder")


@dataclass(frozen=True)
class Model:
    path: Path
    manifest: dict[str, Any]
    table: pd.DataFrame

    @property
    def names(self) -> list[str]:
        return [signal["name"] for signal in self.manifest["signals"]]

    def inputs(self, count: int) -> Floats:
        """Rows drawn from all over the training data, as the graph takes them."""
        frames = np.column_stack([encode(signal, self.table[signal["name"]]) for signal in self.manifest["signals"]])
        window = self.manifest["window"]
        starts = np.random.default_rng(0).integers(0, len(frames) - window, count)
        return np.asarray(frames[starts[:, None] + np.arange(window)].reshape(count, -1), dtype=np.float32)


def encode(signal: dict[str, Any], column: pd.Series) -> pd.Series:
    if signal["kind"] == "category":
        return column.astype(str).map({state: code for code, state in enumerate(signal["states"])}).fillna(-1)
    numbers = pd.to_numeric(column, errors="coerce")
    return (numbers.diff() if signal["kind"] == "counter" else numbers).fillna(signal.get("unset", 0))


def hours(count: int) -> pd.DatetimeIndex:
    return pd.date_range("2000-01-01", periods=count, freq="h", unit="s")


def batadal(shop: Workshop) -> pd.DataFrame:
    table = pd.read_csv(shop.data / "batadal/official/BATADAL_dataset03.csv").drop(columns=["DATETIME", "ATT_FLAG"])
    return table.round(2).iloc[: 1000 if shop.is_quick else None]


def ton_iot(shop: Workshop) -> pd.DataFrame:
    """Without the identifiers and the second label."""
    table = pd.read_csv(shop.data / "ton_iot/train_test_network.csv.gz", engine="pyarrow")
    table = table.drop(columns=["src_ip", "src_port", "dst_ip", "dst_port", "type"])
    return table.sample(shop.size(len(table)), random_state=0)


def made_up(signals: int, rows: int) -> pd.DataFrame:
    """Each signal follows two of a few wandering causes. The label follows some signals, with noise."""
    rng = np.random.default_rng(signals)
    causes = pd.DataFrame(rng.normal(size=(rows, max(3, signals // 4)))).ewm(alpha=0.3).mean().to_numpy()
    first, second = (causes[:, rng.integers(0, causes.shape[1], signals)] for _ in range(2))
    values = first + np.tanh(2 * second) + rng.normal(0, 0.05, (rows, signals))
    table = pd.DataFrame((10 * values + 50).round(3), columns=[f"x{index}" for index in range(signals)])
    margin = values[:, :4].sum(axis=1) + values[:, 4] * values[:, 5] + rng.normal(0, 0.3, rows)
    return table.assign(label=(margin > np.median(margin)).astype(int))


@cache
def trained(shop: Workshop, kind: str, signals: int | None = None) -> Model:
    """A model of BATADAL or ToN_IoT, or else of so many made-up signals."""
    if kind in DETECTORS:
        table = made_up(signals, 2000).drop(columns="label") if signals else batadal(shop)
        table = table.assign(time=hours(len(table)))
    else:
        table = made_up(signals, shop.size(10_000)) if signals else ton_iot(shop)
    stem = shop.scratch / f"{kind.replace(' ', '-')}-{signals or 'real'}"
    history, config, path = (stem.with_suffix(suffix) for suffix in (".csv", ".toml", ".onnx"))
    table.to_csv(history, index=False)
    config.write_text(CONFIGS[kind])
    run(program("levee"), "train", history, "--config", config, "-o", path)
    history.unlink()
    return Model(path, json.loads(onnx.load(path).metadata_props[0].value), table)
