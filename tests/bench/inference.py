"""One row, and a batch of rows, beside ONNX Runtime on the same file."""

import json
import statistics
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

from .models import CONFIGS, DETECTORS, Floats, Model, trained
from .table import Row, compare
from .workshop import THREADS, Figures, Workshop, program, require, run, seconds

BATCH = 10_000
SINGLE_ROWS = 3000
# A dense batch at this share of the arithmetic peak meets its target if it is ahead of the peer.
NEAR_PEAK = 0.8
# For one row of this model both sides wait for memory.
ROW_TARGETS = {"autoencoder, 500 signals": 1.5}


def session(model: Path | bytes, threads: int) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def idle_graph(width: int, outputs: list[str]) -> bytes:
    """Takes the same input and gives as many outputs, and so costs what the call from Python costs."""
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width]) for name in ["input", *outputs]]
    nodes = [helper.make_node("Identity", ["input"], [name]) for name in outputs]
    graph = helper.make_graph(nodes, "idle", values[:1], values[1:])
    return bytes(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )


def median_call_us(runtime: ort.InferenceSession, outputs: list[str], rows: Floats) -> float:
    times = []
    for row in rows[:SINGLE_ROWS]:
        feed = {"input": row[None]}
        start = time.perf_counter_ns()
        runtime.run(outputs, feed)
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times) / 1e3


def measure(shop: Workshop, model: Model, work: str) -> list[Figures]:
    rows, rows_file, answers = model.inputs(BATCH), shop.scratch / "rows.f32", shop.scratch / "answers.f32"
    rows.tofile(rows_file)
    single = session(model.path, 1)
    outputs = [output.name for output in single.get_outputs()]
    idle = session(idle_graph(rows.shape[1], outputs), 1)

    def ours() -> Figures:
        options = ["--json", "--batch", str(BATCH), "--threads", str(THREADS)]
        report = json.loads(
            run(program("levee-agent"), "bench", model.path, "--rows", rows_file, "--answers", answers, *options)
        )
        return {"row": report["inference_us"]["p50"], "batch": report["batch_us"]["p50"] / 1e3}

    def theirs() -> Figures:
        row = median_call_us(single, outputs, rows) - median_call_us(idle, outputs, rows)
        # Dropped after each turn, since its threads spin while they wait.
        double = session(model.path, THREADS)
        batches = [seconds(lambda: double.run(outputs, {"input": rows})) for _ in range(5)]
        return {"row": row, "batch": 1e3 * statistics.median(batches)}

    figures = shop.interleave(ours, theirs)
    (expected,) = single.run(["checks"], {"input": rows})
    require(np.allclose(np.fromfile(answers, np.float32), expected.ravel(), rtol=2e-3, atol=2e-3), work)
    return figures


def multiply_adds(model: Model) -> int:
    """For one row: the weights of the dense and LSTM layers that are not zero. Padding and activations earn nothing."""
    graph = onnx.load(model.path).graph
    constants = {constant.name: numpy_helper.to_array(constant) for constant in graph.initializer}
    steps = int(constants["steps"][1]) if "steps" in constants else 1
    # How often a row meets the weights that are each operator's second and third inputs.
    uses = {"Gemm": [1], "LSTM": [steps, steps - 1]}
    return sum(
        times * int(np.count_nonzero(constants[name]))
        for node in graph.node
        for times, name in zip(uses.get(node.op_type, []), node.input[1:], strict=False)
    )


def beside_peak(row: Row, is_ahead: bool, rate: float, peak: float | None) -> Row:
    """Adds the second way to meet the target. Both rates are multiply-adds a second."""
    if not rate or not peak:
        return row
    return replace(
        row,
        result=f"{row.result}, {int(100 * rate / peak)}% of peak",
        target=f"{row.target} or {NEAR_PEAK:.0%}",
        holds=row.holds or (is_ahead and rate >= NEAR_PEAK * peak),
    )


def run_all(shop: Workshop) -> Iterator[Row]:
    batches, peak = [], json.loads(run(program("peak")))
    for kind in CONFIGS:
        # The real data stands for the middle size.
        for signals in (None, *(size for size in shop.sizes() if size != 43)):
            model = trained(shop, kind, signals)
            source = "" if signals else " of BATADAL" if kind in DETECTORS else " of ToN_IoT"
            work = f"{kind}, {len(model.names)} signals{source}"
            ours, theirs = measure(shop, model, work)
            yield compare(f"One row: {work}", ours["row"], theirs["row"], "µs", ROW_TARGETS.get(work, 2))
            batch = compare(f"{BATCH:,} rows: {work}", ours["batch"], theirs["batch"], "ms", 2)
            rate = BATCH * multiply_adds(model) / (ours["batch"] / 1e3)
            batches.append(beside_peak(batch, ours["batch"] < theirs["batch"], rate, peak))
    yield from batches
    if peak:
        yield Row(f"Peak multiply-adds a second, {THREADS} threads", f"{peak / 1e9:.0f} billion", "", "")
