use levee_shared::{Check, Kind, Manifest, Signal};
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{AttributeProto, OperatorSetIdProto};

use super::*;
use crate::builder::{CHECKS, INPUT, attribute, int, ints};
use crate::{Graph, Model, ModelFile};

const INPUTS: usize = 4;

/// Loads a graph whose check is the sum of the value that `build` returns.
fn load(build: impl FnOnce(&mut GraphBuilder) -> String) -> Result<Model> {
    let mut builder = GraphBuilder::default();
    let value = build(&mut builder);
    let (sum, shape) = (builder.op("ReduceSum", &[&value]), builder.ints("one_by_one", &[2], [1, 1]));
    builder.op("Reshape", &[&sum, &shape]);
    builder.rename_last(CHECKS);
    let graph = Some(builder.finish(Widths { input: INPUTS, checks: 1, expected: 0 }));
    let opset_import = vec![OperatorSetIdProto { domain: String::new(), version: 17 }];
    let signals = (0..INPUTS).map(|index| Signal::new(format!("s{index}"), Kind::Analog, 0.0, 1.0)).collect();
    let manifest = Manifest::new("imported", signals, None, vec![Check::over_all(INPUTS, 0.5)]);
    let graph = Graph::Foreign(Box::new(ModelProto { graph, opset_import, ..ModelProto::default() }));
    Model::new(&ModelFile { manifest, graph })
}

fn refusal(build: impl FnOnce(&mut GraphBuilder) -> String) -> String {
    format!("{:#}", load(build).unwrap_err())
}

#[test]
fn rows_of_a_batch_are_scored_separately() {
    let mut runner = load(|graph| graph.op("Abs", &[INPUT])).unwrap().runner().unwrap();
    assert_eq!(runner.run(&[1.0, -1.0, 1.0, 1.0, 2.0, 2.0, 2.0, -3.0]).unwrap().checks, [4.0, 9.0]);
}

#[test]
fn a_recurrent_layer_remembers_no_earlier_row() {
    for (operator, gates) in [("LSTM", 4), ("GRU", 3)] {
        let model = load(|graph| {
            let shape = graph.ints("steps", &[3], [INPUTS as i64, 1, 1]);
            let steps = graph.op("Reshape", &[INPUT, &shape]);
            let [weights, recurrent] = ["w", "r"].map(|name| graph.floats(name, &[1, gates, 1], vec![0.5; gates]));
            graph.op_with(operator, &[&steps, &weights, &recurrent], [int("hidden_size", 1)])
        });
        let mut runner = model.unwrap().runner().unwrap();
        let mut checks = |rows| runner.run(&vec![1.0; rows * INPUTS]).unwrap().checks.to_vec();
        let first = checks(1)[0];
        assert_eq!([checks(1), checks(3)].concat(), [first; 4]);
    }
}

#[test]
fn unsupported_operators_are_named() {
    let message = refusal(|graph| {
        let looped = graph.op("Loop", &[INPUT]);
        graph.op("RandomNormalLike", &[&looped])
    });
    assert!(message.ends_with("does not run: Loop, RandomNormalLike"), "{message}");
}

#[test]
fn a_cycle_is_refused() {
    assert!(refusal(|graph| graph.op("Add", &[INPUT, "Add0"])).contains("used before"));
}

#[test]
fn weights_in_another_file_or_of_a_false_size_are_refused() {
    let with_weights = |edit: fn(&mut tract_onnx::pb::TensorProto)| {
        refusal(|graph| {
            let weights = graph.floats("weights", &[INPUTS], [1.0; INPUTS]);
            edit(&mut graph.graph.initializer[0]);
            graph.op("Mul", &[INPUT, &weights])
        })
    };
    assert!(with_weights(|weights| weights.data_location = Some(1)).contains("another file"));
    assert!(with_weights(|weights| weights.dims = vec![1 << 40]).contains("does not fit its shape"));
}

#[test]
fn a_huge_value_is_refused_before_it_is_made() {
    let filled = refusal(|graph| {
        let (root, factor) = (graph.ints("root", &[2], [1 << 10, 1 << 10]), graph.ints("factor", &[1], [1 << 10]));
        let shape = graph.op("Mul", &[&root, &factor]);
        graph.op("ConstantOfShape", &[&shape])
    });
    let broadcast = refusal(|graph| {
        let [tall, wide] = [("tall", [100_000, 1]), ("wide", [1, 100_000])]
            .map(|(name, dims)| graph.floats(name, &dims, vec![0.0; 100_000]));
        graph.op("Add", &[&tall, &wide])
    });
    let doubled = refusal(|graph| {
        (0..60).fold(INPUT.to_owned(), |value, _| graph.op_with("Concat", &[&value, &value], [int("axis", 1)]))
    });
    for message in [filled, broadcast, doubled] {
        assert!(message.contains("numbers of memory"), "{message}");
    }
}

#[test]
fn a_huge_product_is_refused() {
    let message = refusal(|graph| {
        let shape = graph.ints("shape", &[2], [1000, 1000]);
        let square = graph.op("ConstantOfShape", &[&shape]);
        graph.op("MatMul", &[&square, &square])
    });
    assert!(message.contains("steps for one row"), "{message}");
}

#[test]
fn an_index_may_neither_depend_on_the_row_nor_be_out_of_range() {
    let steered = refusal(|graph| {
        let indices = graph.op_with("Cast", &[INPUT], [int("to", DataType::Int32 as i64)]);
        graph.op_with("Gather", &[INPUT, &indices], [int("axis", 1)])
    });
    assert!(steered.contains("depend on the row"), "{steered}");
    let stray = refusal(|graph| {
        let indices = graph.ints("indices", &[1], [INPUTS as i64]);
        graph.op_with("Gather", &[INPUT, &indices], [int("axis", 1)])
    });
    assert!(stray.contains("out of range"), "{stray}");
}

#[test]
fn an_axis_that_does_not_exist_is_refused() {
    let far = refusal(|graph| graph.op_with("LayerNormalization", &[INPUT, INPUT], [int("axis", 1 << 62)]));
    let repeated = refusal(|graph| graph.op_with("Transpose", &[INPUT], [ints("perm", [1, 1])]));
    for message in [far, repeated] {
        assert!(message.contains("an axis is out of range"), "{message}");
    }
}

#[test]
fn a_tree_that_leads_back_to_its_root_is_refused() {
    let message = refusal(|graph| {
        let modes =
            AttributeProto { strings: vec![b"BRANCH_LEQ".into()], ..attribute("nodes_modes", AttributeType::Strings) };
        let lists =
            ["nodes_treeids", "nodes_nodeids", "nodes_truenodeids", "nodes_falsenodeids"].map(|name| ints(name, [0]));
        let scores = graph.op_with("TreeEnsembleClassifier", &[INPUT], [&lists[..], &[modes]].concat());
        graph.graph.node[0].domain = crate::builder::ML_DOMAIN.into();
        scores
    });
    assert!(message.contains("not numbered in order"), "{message}");
}
