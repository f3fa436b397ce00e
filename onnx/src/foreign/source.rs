//! A model as PyTorch or scikit-learn exports it, reduced to the path from its input to its scores.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use levee_shared::manifest::MAX_SIGNALS;
use prost::Message;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TensorProto, ValueInfoProto};

use super::bound::volume;
use super::validate::{MAX_AXES, MAX_NODES};
use crate::builder::{GraphBuilder, declared_shape};
use crate::forest::ensemble::find;

/// The multidirectional broadcasting that Levee's own nodes use dates from this operator set.
const MIN_OPSET: i64 = 7;
/// Before this version of the format, constants had to be listed among the inputs.
const MIN_IR_VERSION: i64 = 4;

#[derive(Clone, Debug)]
pub struct Source {
    pub(super) ir_version: i64,
    pub(super) opsets: Vec<OperatorSetIdProto>,
    /// Only nodes and constants. Their names are prefixed, so that none can collide with one of Levee's.
    pub(super) graph: GraphProto,
    pub(super) input: String,
    /// The input's axes after the batch.
    pub(super) row_shape: Vec<usize>,
    pub(super) output: String,
    classes: Vec<String>,
}

impl Source {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let model = ModelProto::decode(bytes).context("it is truncated or not an ONNX file")?;
        let mut graph = model.graph.context("it is not an ONNX file")?;
        let is_ours = model.metadata_props.iter().any(|entry| entry.key.starts_with("levee."));
        ensure!(!is_ours, "it is a Levee model already");
        prefix_names(&mut graph);
        let (input, batch, row_shape) = input(&graph)?;
        let (output, classes) = (output(&graph)?, classes(&graph));
        let mut graph = prune_to(&output, graph);
        if let Some(batch) = batch {
            unfix_batch_size(&mut graph, batch);
        }
        let (ir_version, opsets) = (model.ir_version.max(MIN_IR_VERSION), opsets(model.opset_import)?);
        Ok(Self { ir_version, opsets, graph: without_scalers(graph), input, row_shape, output, classes })
    }

    /// How many values a row has.
    pub fn inputs(&self) -> usize {
        self.row_shape.iter().product()
    }

    /// The names of a classifier's classes, where the file has them.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }
}

fn prefix_names(graph: &mut GraphProto) {
    let wires = graph.node.iter_mut().flat_map(|node| {
        node.name.clear();
        node.input.iter_mut().chain(&mut node.output)
    });
    let ends = graph.input.iter_mut().chain(&mut graph.output).map(|value| &mut value.name);
    let names = wires.chain(ends).chain(graph.initializer.iter_mut().map(|constant| &mut constant.name));
    names.filter(|name| !name.is_empty()).for_each(|name| name.insert_str(0, "source:"));
}

/// The input's name, its batch size if that is fixed, and the shape of a row.
fn input(graph: &GraphProto) -> Result<(String, Option<usize>, Vec<usize>)> {
    let constants: HashSet<_> = graph.initializer.iter().map(|constant| &constant.name).collect();
    let inputs: Vec<_> = graph.input.iter().filter(|input| !constants.contains(&input.name)).collect();
    let [input] = inputs[..] else {
        bail!("it has {} inputs; export it with one float32 input of shape [batch, columns]", inputs.len())
    };
    let axes =
        declared_shape(input, DataType::Float).context("its input is not float32; export it with a float32 example")?;
    let (batch, row) = axes.split_first().filter(|(_, row)| !row.is_empty()).context("its input has no batch axis")?;
    let row: Vec<_> = row.iter().copied().collect::<Option<_>>().context("its input has no fixed number of columns")?;
    ensure!(volume(&row) <= MAX_SIGNALS as u64, "it takes more than {MAX_SIGNALS} values a row");
    Ok((input.name.clone(), *batch, row))
}

/// The name of the scores: the input of scikit-learn's `ZipMap`, or else the first output of floats.
fn output(graph: &GraphProto) -> Result<String> {
    let zipped = graph.node.iter().find(|node| node.op_type == "ZipMap").and_then(|node| node.input.first());
    let is_float = |output: &&ValueInfoProto| declared_shape(output, DataType::Float).is_some();
    let output = zipped.or_else(|| graph.output.iter().find(is_float).map(|output| &output.name));
    output.cloned().context("it has no float32 output of scores or reconstructed values")
}

fn classes(graph: &GraphProto) -> Vec<String> {
    let attributes = graph.node.iter().flat_map(|node| &node.attribute);
    let labels = attributes.filter(|attribute| attribute.name.starts_with("classlabels")).take(1);
    let names = labels.flat_map(|labels| {
        let words = labels.strings.iter().map(|word| String::from_utf8_lossy(word).into_owned());
        words.chain(labels.ints.iter().map(i64::to_string))
    });
    names.collect()
}

fn prune_to(output: &str, GraphProto { mut node, mut initializer, .. }: GraphProto) -> GraphProto {
    let mut needed = HashSet::from([output.to_owned()]);
    node.reverse();
    node.retain(|node| {
        let is_needed = node.output.iter().any(|output| needed.contains(output));
        needed.extend(node.input.iter().filter(|input| is_needed && !input.is_empty()).cloned());
        is_needed
    });
    node.reverse();
    initializer.retain(|constant| needed.contains(&constant.name));
    GraphProto { node, initializer, ..GraphProto::default() }
}

/// Removes the batch size that an export with a fixed batch has written into its reshapes.
fn unfix_batch_size(graph: &mut GraphProto, batch: usize) {
    let mut added = GraphBuilder::default();
    for index in 0..graph.node.len().min(MAX_NODES) {
        let node = &graph.node[index];
        let shape = node.input.get(1).filter(|_| node.op_type == "Reshape").and_then(|name| constant(graph, name));
        let Some(mut shape) = shape.map(integers).filter(|shape| shape.first() == Some(&(batch as i64))) else {
            continue;
        };
        // -1 takes what is left over, and 0 keeps the size that the axis has.
        shape[0] = if shape.contains(&-1) { 0 } else { -1 };
        graph.node[index].input[1] = added.ints(&format!("shape{index}"), &[shape.len()], shape.clone());
        graph.node[index].attribute.retain(|attribute| attribute.name != "allowzero");
    }
    graph.initializer.extend(added.graph.initializer);
}

pub(super) fn constant<'a>(graph: &'a GraphProto, name: &str) -> Option<&'a TensorProto> {
    graph.initializer.iter().find(|constant| constant.name == name).or_else(|| {
        let makes_it = |node: &&NodeProto| node.op_type == "Constant" && node.output == [name];
        find(graph.node.iter().find(makes_it)?, "value")?.t.as_ref()
    })
}

fn integers(tensor: &TensorProto) -> Vec<i64> {
    let raw = tensor.raw_data.as_chunks().0.iter().copied().map(i64::from_le_bytes);
    raw.chain(tensor.int64_data.iter().copied()).take(MAX_AXES + 1).collect()
}

/// Replaces each scikit-learn `Scaler` by a subtraction and a multiplication.
fn without_scalers(GraphProto { node: nodes, initializer, .. }: GraphProto) -> GraphProto {
    let mut builder = GraphBuilder { graph: GraphProto { initializer, ..GraphProto::default() } };
    for node in nodes {
        let ("Scaler", [input], [output]) = (node.op_type.as_str(), &node.input[..], &node.output[..]) else {
            builder.graph.node.push(node);
            continue;
        };
        let [offset, scale] = [("offset", 0.0), ("scale", 1.0)].map(|(name, neutral)| {
            let values = find(&node, name).map_or(vec![neutral], |attribute| attribute.floats.clone());
            builder.floats(&format!("{name}{}", builder.graph.node.len()), &[values.len()], values)
        });
        let centred = format!("centred{}", builder.graph.node.len());
        let unnamed = |op_type: &str, input: [&String; 2], output: &String| NodeProto {
            op_type: op_type.into(),
            input: input.map(String::clone).into(),
            output: vec![output.clone()],
            ..NodeProto::default()
        };
        builder.graph.node.push(unnamed("Sub", [input, &offset], &centred));
        builder.graph.node.push(unnamed("Mul", [&centred, &scale], output));
    }
    builder.graph
}

fn opsets(mut opsets: Vec<OperatorSetIdProto>) -> Result<Vec<OperatorSetIdProto>> {
    opsets.retain(|opset| ["", "ai.onnx", crate::builder::ML_DOMAIN].contains(&opset.domain.as_str()));
    opsets.iter_mut().filter(|opset| opset.domain == "ai.onnx").for_each(|opset| opset.domain.clear());
    // A file with no standard operator need not name a version of them.
    opsets.push(OperatorSetIdProto { domain: String::new(), version: MIN_OPSET });
    opsets.sort_by(|a, b| a.domain.cmp(&b.domain));
    opsets.dedup_by(|a, b| a.domain == b.domain);
    ensure!(opsets[0].version >= MIN_OPSET, "its operator set is older than version {MIN_OPSET}; export it again");
    Ok(opsets)
}
