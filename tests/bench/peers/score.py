"""`score.py MODEL CSV OUT`: pandas and ONNX Runtime write each row's highest check as a share of its threshold."""

import json
import sys

import numpy as np
import onnxruntime as ort
import pandas as pd
import pyarrow as pa
from pyarrow import csv

# Small enough for ONNX Runtime's intermediate values to stay in the cache.
BATCH = 2048


def main(model: str, history: str, out: str) -> None:
    pa.set_cpu_count(2)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(model, options)
    manifest = json.loads(session.get_modelmeta().custom_metadata_map["levee.manifest"])
    names, window = [signal["name"] for signal in manifest["signals"]], manifest["window"]
    thresholds = np.array(
        [next(iter(check["evidence"].values())).get("threshold", np.inf) for check in manifest["checks"]], "f4"
    )
    table = pd.read_csv(history, engine="pyarrow")
    frames, scores = table[names].to_numpy(np.float32), np.zeros(len(table), np.float32)
    for start in range(window - 1, len(frames), BATCH):
        end = min(start + BATCH, len(frames))
        inputs = np.hstack([frames[start - lag : end - lag] for lag in reversed(range(window))])
        scores[start:end] = (np.abs(session.run(["checks"], {"input": inputs})[0]) / thresholds).max(axis=1)
    csv.write_csv(pa.table({"time": table["time"], "score": scores, "alarm": (scores > 1).astype(np.int8)}), out)


if __name__ == "__main__":
    main(*sys.argv[1:])
