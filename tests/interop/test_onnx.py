"""Every kind of model is standard ONNX, and ONNX Runtime gets the same numbers from it as Levee."""

import io
import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

TRAINING_FILES = {
    "consistency": "history.csv",
    "autoencoder": "history.csv",
    "forest": "attacks.csv",
    "mlp": "attacks.csv",
    "lstm": "attacks.csv",
}


@pytest.fixture(scope="module", params=TRAINING_FILES)
def model(request, levee, plant):
    path = plant / f"{request.param}.onnx"
    levee("train", plant / TRAINING_FILES[request.param], "-o", path, "--model", request.param)
    return path


@pytest.fixture(scope="module")
def manifest(model):
    return json.loads({entry.key: entry.value for entry in onnx.load(model).metadata_props}["levee.manifest"])


def run_checks(model, inputs):
    return onnxruntime.InferenceSession(model).run(["checks"], {"input": np.asarray(inputs, np.float32)})[0]


def without_memory(model, manifest):
    """A copy whose score is its highest output, so that no evidence logic stands between the graph and the score."""
    checks = [
        check | {"evidence": {"instant": {"threshold": threshold(check)}}, "patience": None}
        for check in manifest["checks"]
    ]
    copy, path = onnx.load(model), model.with_suffix(".instant.onnx")
    onnx.helper.set_model_props(copy, {"levee.manifest": json.dumps(manifest | {"checks": checks})})
    onnx.save(copy, path)
    return path


def threshold(check):
    return check["evidence"].get("instant", {"threshold": 1.0})["threshold"]


def test_the_file_passes_the_onnx_checker(model):
    onnx.checker.check_model(model, full_check=True)


def test_onnx_runtime_gives_the_outputs_that_the_manifest_records(model, manifest):
    tests = manifest["self_tests"]
    assert tests
    found = run_checks(model, [test["input"] for test in tests])
    np.testing.assert_allclose(found, [test["checks"] for test in tests], rtol=1e-3, atol=2e-3)


def test_onnx_runtime_gives_the_scores_that_levee_prints(model, manifest, levee, plant):
    frames = pd.read_csv(plant / "attacks.csv")[[signal["name"] for signal in manifest["signals"]]].to_numpy()
    window = manifest["window"]
    padded = np.vstack([np.zeros((window - 1, frames.shape[1])), frames])
    outputs = run_checks(model, [padded[start : start + window].ravel() for start in range(len(frames))])
    scores = np.zeros(len(frames))
    for check, column in zip(manifest["checks"], outputs.T, strict=True):
        # A check starts once every frame that it reads has come.
        first = max(lag for _, lag in check["support"])
        scores[first:] = np.maximum(scores[first:], column[first:] / threshold(check))
    printed = pd.read_csv(io.StringIO(levee("score", without_memory(model, manifest), plant / "attacks.csv")))
    assert np.ptp(scores) > 0.5
    np.testing.assert_allclose(printed["score"], scores, rtol=1e-3, atol=1e-2)
