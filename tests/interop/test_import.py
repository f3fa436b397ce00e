"""`levee import` on what skl2onnx writes, and on graphs shaped as PyTorch exports them."""

import io
import json
import subprocess

import numpy as np
import onnx
import onnxruntime as ort
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingClassifier, IsolationForest, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NAMES = ["flow", "level", "pressure", "speed", "torque", "heat"]
RNG = np.random.default_rng(0)
CAUSES = RNG.normal(size=(900, 2))
# Six signals of very different sizes, which follow two causes.
ROWS = ((CAUSES @ RNG.normal(size=(2, 6)) + RNG.normal(0, 0.05, (900, 6)) + 5) * [1, 10, 100, 0.1, 3, 1000]).astype(
    "f4"
)
LABELS = (CAUSES[:, 0] + 0.5 * CAUSES[:, 1] + RNG.normal(0, 0.3, 900) > 0).astype(int)
KINDS = np.where(LABELS == 0, "normal", np.where(CAUSES[:, 1] > 0, "dos", "scan"))
STANDARD = StandardScaler().fit(ROWS)


def history(rows=ROWS, labels=LABELS):
    times = pd.date_range("2026-01-01", periods=len(rows), freq="h")
    return pd.DataFrame(rows.astype(float), columns=NAMES).assign(time=times, label=labels)


class Importer:
    def __init__(self, folder, levee, bin_dir):
        self.source, self.data, self.model = folder / "source.onnx", folder / "data.csv", folder / "model.onnx"
        self.levee, self.bin_dir = levee, bin_dir

    def arguments(self, graph, table, options):
        self.source.write_bytes(graph.SerializeToString())
        (history() if table is None else table).to_csv(self.data, index=False)
        return ["import", self.source, self.data, "-o", self.model, *options]

    def accepts(self, graph, *options, table=None):
        summary = self.levee(*self.arguments(graph, table, options))
        onnx.checker.check_model(self.model, full_check=True)
        return summary

    def refuses(self, graph, *options, table=None):
        command = [self.bin_dir / "levee", *self.arguments(graph, table, options)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=30)
        assert (done.returncode, self.model.exists()) == (1, False), done.stderr
        return done.stderr

    def scores(self):
        return pd.read_csv(io.StringIO(self.levee("score", self.model, self.data)))

    def gives(self, probabilities, rows=ROWS):
        """In Levee, where a score of 1 is a probability of a half, and as a batch in ONNX Runtime."""
        np.testing.assert_allclose(self.scores()["score"] / 2, probabilities, atol=2e-3)
        (checks,) = ort.InferenceSession(self.model).run(None, {"input": rows})
        np.testing.assert_allclose(checks.ravel(), probabilities, atol=1e-4)

    def bench(self):
        return json.loads(subprocess.check_output([self.bin_dir / "levee-agent", "bench", self.model, "--json"]))


@pytest.fixture
def importer(tmp_path, levee, bin_dir):
    return Importer(tmp_path, levee, bin_dir)


def torch_graph(layers, batch, head=None, opset=17):
    """Linear layers after `x.view(x.size(0), -1)`, which an export with a fixed batch size folds into a constant."""
    node, constants = helper.make_node, {"rest": np.array([-1]), "zero": np.array(0), "axes": np.array([0])}
    if isinstance(batch, int):
        nodes = [node("Constant", [], ["shape"], value=numpy_helper.from_array(np.array([batch, -1])))]
    else:
        nodes = [node("Shape", ["input"], ["size"]), node("Gather", ["size", "zero"], ["rows"], axis=0)]
        nodes += [node("Unsqueeze", ["rows", "axes"], ["first"]), node("Concat", ["first", "rest"], ["shape"], axis=0)]
    nodes.append(node("Reshape", ["input", "shape"], ["x0"]))
    for index, (weight, bias) in enumerate(layers):
        constants |= {f"{index}.weight": weight.T.astype("f4"), f"{index}.bias": bias.astype("f4")}
        nodes.append(node("Gemm", [f"x{index}", f"{index}.weight", f"{index}.bias"], [f"sum{index}"], transB=1))
        nodes.append(
            node("Relu" if index + 1 < len(layers) else head or "Identity", [f"sum{index}"], [f"x{index + 1}"])
        )
    shapes = {"input": [batch, 1, len(layers[0][0])], f"x{len(layers)}": [batch, len(layers[-1][1])]}
    first, last = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items())
    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "main_graph", [first], [last], initializers)
    return helper.make_model(
        graph, producer_name="pytorch", ir_version=8, opset_imports=[helper.make_opsetid("", opset)]
    )


def torch_autoencoder(batch="batch", opset=17):
    """Reconstructs standardised rows from two principal components. The offset keeps the ReLU open."""
    basis = PCA(2).fit(STANDARD.transform(ROWS)).components_
    return torch_graph([(basis.T, np.full(2, 50)), (basis, -np.full(2, 50) @ basis)], batch, opset=opset)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(MinMaxScaler(), PCA(3), LogisticRegression()),
        make_pipeline(StandardScaler(), MLPClassifier(8, learning_rate_init=0.02, max_iter=30, random_state=0)),
        GradientBoostingClassifier(n_estimators=10, random_state=0),
        GaussianNB(),
    ],
)
@pytest.mark.parametrize("labels", [LABELS, KINDS], ids=["two classes", "three named classes"])
def test_a_classifier_gives_the_probabilities_that_scikit_learn_does(importer, estimator, labels):
    estimator.fit(ROWS, labels)
    importer.accepts(to_onnx(estimator, ROWS[:1]))
    importer.gives(1 - estimator.predict_proba(ROWS)[:, list(estimator.classes_).index(labels[LABELS == 0][0])])


@pytest.mark.parametrize(
    ("estimator", "labels"),
    [
        (RandomForestClassifier(10), LABELS),
        (RandomForestClassifier(10, max_depth=4), KINDS),
        (make_pipeline(StandardScaler(), RandomForestClassifier(10)), np.where(LABELS, "attack", "normal")),
        (make_pipeline(MinMaxScaler(), ExtraTreesClassifier(10)), LABELS),
    ],
)
def test_a_random_forest_becomes_the_fused_forest_and_keeps_its_answers(importer, estimator, labels):
    source = to_onnx(estimator.fit(ROWS[:500], labels[:500]), ROWS[:1])
    assert "random forest" in importer.accepts(source)
    _, classes = ort.InferenceSession(source.SerializeToString()).run(None, {"X": ROWS})
    importer.gives([1 - row[labels[LABELS == 0][0]] for row in classes])
    assert importer.bench()["fused"]


def test_texts_are_numbered_as_an_ordinal_encoder_does(importer):
    table = history().assign(flow=np.where(LABELS, np.where(CAUSES[:, 1] > 0, "udp", "-"), "icmp"))
    rows = np.column_stack([OrdinalEncoder().fit_transform(table[["flow"]]), ROWS[:, 1:]]).astype("f4")
    forest = RandomForestClassifier(5, random_state=0).fit(rows, LABELS)
    importer.accepts(to_onnx(forest, rows[:1]), table=table)
    importer.gives(forest.predict_proba(rows)[:, 1], rows)


def test_an_empty_cell_takes_no_number_from_the_texts(importer):
    table = history().assign(flow=np.where(LABELS, "udp", "icmp"))
    table.loc[0, "flow"] = None
    rows = np.column_stack([LABELS, ROWS[:, 1:]]).astype("f4")
    forest = RandomForestClassifier(5, random_state=0).fit(rows, LABELS)
    importer.accepts(to_onnx(forest, rows[:1]), table=table)
    scores = importer.scores()["score"]
    assert np.isnan(scores[0])
    np.testing.assert_allclose(scores[1:] / 2, forest.predict_proba(rows[1:])[:, 1], atol=2e-3)


def test_the_source_is_never_overwritten(importer):
    source = to_onnx(GaussianNB().fit(ROWS, LABELS), ROWS[:1])
    command = [importer.bin_dir / "levee", *importer.arguments(source, None, [])[:-1], importer.source]
    assert "is an input" in subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert importer.source.read_bytes() == source.SerializeToString()


@pytest.mark.parametrize(("outputs", "head"), [(1, None), (1, "Sigmoid"), (2, None), (2, "Softmax"), (2, "LogSoftmax")])
def test_a_pytorch_classifier_may_give_logits_or_probabilities(importer, outputs, head):
    linear = LogisticRegression().fit(STANDARD.transform(ROWS), LABELS)
    sides = np.array([[1.0]] if outputs == 1 else [[-0.5, 0.5]])
    importer.accepts(torch_graph([(linear.coef_.T @ sides, linear.intercept_ @ sides)], 1, head), "--scale", "standard")
    importer.gives(linear.predict_proba(STANDARD.transform(ROWS))[:, 1])


@pytest.mark.parametrize(("batch", "opset"), [("batch", 17), (1, 13), (32, 20)])
def test_a_pytorch_autoencoder_is_calibrated_and_names_the_broken_signal(importer, batch, opset):
    importer.accepts(torch_autoencoder(batch, opset), "--scale", "standard", table=history(labels=0))
    broken = ROWS.copy()
    broken[500:510, 3] += 3 * ROWS[:, 3].std()
    history(broken).to_csv(importer.data, index=False)
    scores = importer.scores()
    assert scores["alarm"][500:510].all()
    assert scores["alarm"].sum() < 20
    assert scores["suspects"][505].startswith("speed")
    _, expected = ort.InferenceSession(importer.model).run(None, {"input": ROWS})
    assert (np.abs(expected - ROWS) < ROWS.std(axis=0)).all()


def test_a_scikit_learn_autoencoder_is_evaluated_attacked_and_run_by_the_agent(importer, levee):
    scaled = MinMaxScaler().fit_transform(ROWS)
    network = MLPRegressor(hidden_layer_sizes=3, activation="identity", solver="lbfgs", random_state=0)
    importer.accepts(to_onnx(network.fit(scaled, scaled), scaled[:1]), "--scale", "minmax", table=history(labels=0))
    broken, labels = ROWS.copy(), np.zeros(len(ROWS), int)
    broken[500:510, 3], labels[500:510] = ROWS[:, 3].max() * 2, 1
    history(broken, labels).to_csv(importer.data, index=False)
    assert importer.scores()["alarm"][500:510].all()
    assert json.loads(levee("evaluate", importer.model, importer.data, "--label", "label", "--json"))
    assert json.loads(levee("attack", importer.model, importer.data, "--label", "label", "--signals", "1", "--json"))
    assert importer.bench()["kind"] == "imported"


def test_a_forgotten_scaling_is_refused(importer):
    assert "--scale" in importer.refuses(torch_autoencoder(), table=history(labels=0))


def test_columns_are_counted_and_can_be_named(importer):
    forest = RandomForestClassifier(5, random_state=0).fit(ROWS[:, [4, 0, 2]], LABELS)
    source = to_onnx(forest, ROWS[:1, :3])
    assert "takes 3 values a row, not 6" in importer.refuses(source)
    importer.accepts(source, "--columns", "torque,flow,pressure")
    importer.gives(forest.predict_proba(ROWS[:, [4, 0, 2]])[:, 1], ROWS[:, [4, 0, 2]])


def test_classes_that_are_unclear_or_the_other_way_round_are_refused(importer):
    unclear, swapped = (to_onnx(GaussianNB().fit(ROWS, labels), ROWS[:1]) for labels in (1 - 2 * LABELS, 1 - LABELS))
    assert "--normal-class" in importer.refuses(unclear)
    assert "balanced accuracy" in importer.refuses(swapped)
    importer.accepts(unclear, "--normal-class", "1")


def test_an_unsupported_operator_is_named(importer):
    assert "SVMClassifier" in importer.refuses(to_onnx(SVC().fit(ROWS, LABELS), ROWS[:1]))


def test_an_isolation_forest_is_named_as_a_kind_that_is_not_supported(importer):
    source = to_onnx(
        IsolationForest(n_estimators=3, random_state=0).fit(ROWS), ROWS[:1], target_opset={"": 17, "ai.onnx.ml": 3}
    )
    assert "an isolation forest" in importer.refuses(source)


def test_weights_in_another_file_are_not_read(importer):
    source = torch_autoencoder()
    weight = source.graph.initializer[-1]
    (importer.source.parent / "weights.bin").write_bytes(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, "weights.bin")
    weight.ClearField("raw_data")
    assert "another file" in importer.refuses(source, "--scale", "standard")
