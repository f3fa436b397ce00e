//! Writes ONNX graphs, and reads their constants back.

use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::{
    AttributeProto, GraphProto, NodeProto, TensorProto, TensorShapeProto, TypeProto, ValueInfoProto, type_proto,
};

pub(crate) const ML_DOMAIN: &str = "ai.onnx.ml";
/// `[batch, window x signals]`, in engineering units.
pub(crate) const INPUT: &str = "input";
/// `[batch, checks]`.
pub(crate) const CHECKS: &str = "checks";
/// `[batch, signals]`, from a model that reconstructs its input.
pub(crate) const EXPECTED: &str = "expected";

/// The widths of a graph's input and outputs. `expected` is 0 where there is no such output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Widths {
    pub input: usize,
    pub checks: usize,
    pub expected: usize,
}

/// Methods that add a constant or a node return the name of its value.
#[derive(Default)]
pub(crate) struct GraphBuilder {
    pub graph: GraphProto,
}

impl GraphBuilder {
    pub fn floats(&mut self, name: &str, dims: &[usize], values: impl IntoIterator<Item = f32>) -> String {
        self.constant(name, dims, DataType::Float, values.into_iter().flat_map(f32::to_le_bytes).collect())
    }

    pub fn ints(&mut self, name: &str, dims: &[usize], values: impl IntoIterator<Item = i64>) -> String {
        self.constant(name, dims, DataType::Int64, values.into_iter().flat_map(i64::to_le_bytes).collect())
    }

    pub fn op(&mut self, op: &str, inputs: &[&str]) -> String {
        self.op_with(op, inputs, [])
    }

    pub fn op_with(&mut self, op: &str, inputs: &[&str], attributes: impl Into<Vec<AttributeProto>>) -> String {
        let name = format!("{op}{}", self.graph.node.len());
        self.graph.node.push(NodeProto {
            op_type: op.to_owned(),
            input: inputs.iter().map(|&input| input.to_owned()).collect(),
            output: vec![name.clone()],
            name: name.clone(),
            attribute: attributes.into(),
            ..NodeProto::default()
        });
        name
    }

    /// Renames the last node's output, usually to [`CHECKS`] or [`EXPECTED`].
    pub fn rename_last(&mut self, name: &str) {
        if let Some(output) = self.graph.node.last_mut().and_then(|node| node.output.last_mut()) {
            name.clone_into(output);
        }
    }

    pub fn finish(mut self, widths: Widths) -> GraphProto {
        let outputs = [(CHECKS, widths.checks), (EXPECTED, widths.expected)];
        self.graph.name = "levee".into();
        self.graph.input = vec![declare_rows(INPUT, widths.input)];
        self.graph.output =
            outputs.iter().filter(|output| output.1 > 0).map(|&(name, width)| declare_rows(name, width)).collect();
        self.graph
    }

    fn constant(&mut self, name: &str, dims: &[usize], data_type: DataType, raw_data: Vec<u8>) -> String {
        self.graph.initializer.push(TensorProto {
            name: name.to_owned(),
            dims: dims.iter().map(|&dim| dim as i64).collect(),
            data_type: data_type as i32,
            raw_data,
            ..TensorProto::default()
        });
        name.to_owned()
    }
}

pub(crate) fn int(name: &str, value: i64) -> AttributeProto {
    AttributeProto { i: value, ..attribute(name, AttributeType::Int) }
}

pub(crate) fn ints(name: &str, values: impl Into<Vec<i64>>) -> AttributeProto {
    AttributeProto { ints: values.into(), ..attribute(name, AttributeType::Ints) }
}

pub(crate) fn attribute(name: &str, kind: AttributeType) -> AttributeProto {
    AttributeProto { name: name.to_owned(), r#type: kind as i32, ..AttributeProto::default() }
}

fn declare_rows(name: &str, width: usize) -> ValueInfoProto {
    let dims = [dimension::Value::DimParam("batch".into()), dimension::Value::DimValue(width as i64)];
    let dim = dims.map(|value| Dimension { value: Some(value), ..Dimension::default() }).into();
    let tensor = type_proto::Tensor { elem_type: DataType::Float as i32, shape: Some(TensorShapeProto { dim }) };
    let r#type = Some(TypeProto { value: Some(type_proto::Value::TensorType(tensor)), ..TypeProto::default() });
    ValueInfoProto { name: name.to_owned(), r#type, ..ValueInfoProto::default() }
}

/// A cursor over a graph's constants, in the order in which [`GraphBuilder`] added them.
pub(crate) struct Constants<'a>(&'a [TensorProto]);

impl<'a> Constants<'a> {
    pub fn of(graph: &'a GraphProto) -> Self {
        Self(&graph.initializer)
    }

    /// The dimensions and values of the next constant, if its name ends in `name`.
    pub fn floats<const RANK: usize>(&mut self, name: &str) -> Option<([usize; RANK], Vec<f32>)> {
        self.next(name, f32::from_le_bytes)
    }

    pub fn ints<const RANK: usize>(&mut self, name: &str) -> Option<([usize; RANK], Vec<i64>)> {
        self.next(name, i64::from_le_bytes)
    }

    /// As [`Self::floats`], for a constant whose dimensions are known.
    pub fn floats_shaped<const RANK: usize>(&mut self, name: &str, dims: [usize; RANK]) -> Option<Vec<f32>> {
        self.floats(name).filter(|(found, _)| *found == dims).map(|(_, values)| values)
    }

    fn next<T, const RANK: usize, const BYTES: usize>(
        &mut self,
        name: &str,
        decode: fn([u8; BYTES]) -> T,
    ) -> Option<([usize; RANK], Vec<T>)> {
        let (tensor, rest) = self.0.split_first().filter(|(tensor, _)| tensor.name.ends_with(name))?;
        let dims = <[i64; RANK]>::try_from(tensor.dims.as_slice()).ok()?.map(|dim| usize::try_from(dim).unwrap_or(0));
        let (values, _) = tensor.raw_data.as_chunks::<BYTES>();
        let count = dims.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim))?;
        (count > 0 && count == values.len()).then(|| {
            self.0 = rest;
            (dims, values.iter().copied().map(decode).collect())
        })
    }
}

/// The axes of a value that is declared with elements of `kind`; `None` for an axis of no fixed size.
pub(crate) fn declared_shape(value: &ValueInfoProto, kind: DataType) -> Option<Vec<Option<usize>>> {
    let type_proto::Value::TensorType(tensor) = value.r#type.as_ref()?.value.as_ref()?;
    let size = |axis: &Dimension| match axis.value {
        Some(dimension::Value::DimValue(size @ 1..)) => usize::try_from(size).ok(),
        _ => None,
    };
    (tensor.elem_type == kind as i32).then(|| tensor.shape.iter().flat_map(|shape| &shape.dim).map(size).collect())
}

/// The width of a value that is declared as `[batch, width]`.
pub(crate) fn declared_width(value: &ValueInfoProto) -> Option<usize> {
    if let [_, width] = declared_shape(value, DataType::Float)?[..] { width } else { None }
}
