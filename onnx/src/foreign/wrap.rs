//! Gives a [`Source`] the input and outputs of a Levee model.

use anyhow::Result;
use tract_onnx::pb::{GraphProto, ModelProto};

use super::{RowByRow, ScoreLayout, Source, trees};
use crate::Graph;
use crate::builder::{CHECKS, EXPECTED, GraphBuilder, INPUT, Widths, int};
use crate::fused::Kernel;
use crate::network::Scaling;

/// `scaling` is the preprocessing that the model's author applied outside the model. It has no logarithms.
impl Source {
    /// The source's own output for each of `rows`, end to end.
    pub fn run(&self, scaling: Option<&Scaling>, rows: &[f32]) -> Result<Vec<f32>> {
        let (mut builder, _) = self.connect_input(scaling);
        builder.op("Identity", &[&self.output]);
        builder.rename_last(CHECKS);
        let plan = RowByRow::new(&self.finish(builder, 0), self.inputs())?;
        let mut outputs = vec![0.0; rows.len() / self.inputs() * plan.widths.checks];
        plan.run(rows, &mut outputs, &mut [], &mut Vec::new())?;
        Ok(outputs)
    }

    /// The check is the mean squared error of the reconstruction, with each column's error multiplied by `error_gain`.
    pub fn autoencoder(&self, scaling: Option<&Scaling>, error_gain: &[f32]) -> Graph {
        let width = self.inputs();
        let (mut builder, constants) = self.connect_input(scaling);
        let output = self.output_rows(&mut builder, width);
        if let Some([shift, gain]) = constants {
            let spread = builder.op("Div", &[&output, &gain]);
            builder.op("Add", &[&spread, &shift]);
        }
        builder.rename_last(EXPECTED);
        let error = builder.op("Sub", &[EXPECTED, INPUT]);
        let gain = builder.floats("error_gain", &[width], error_gain.iter().copied());
        let scaled = builder.op("Mul", &[&error, &gain]);
        let squared = builder.op("Mul", &[&scaled, &scaled]);
        emit_weighted_sum(&mut builder, &squared, vec![1.0 / width as f32; width]);
        Graph::Foreign(Box::new(self.finish(builder, width)))
    }

    /// The check is the probability of attack. A random forest becomes a [`Graph::Forest`], which is many times faster.
    pub fn classifier(&self, scaling: Option<&Scaling>, scores: ScoreLayout) -> Graph {
        let (mut builder, _) = self.connect_input(scaling);
        if let Some(forest) = trees::forest(&builder.graph, &self.output, self.inputs(), scores) {
            return Graph::Forest(forest);
        }
        let mut value = self.output_rows(&mut builder, scores.columns);
        if scores.are_logits {
            let is_single = scores.columns == 1;
            value = if is_single {
                builder.op("Sigmoid", &[&value])
            } else {
                builder.op_with("Softmax", &[&value], [int("axis", 1)])
            };
        }
        if scores.columns > 1 {
            let is_attack = (0..scores.columns).map(|class| f32::from(class != scores.normal_class));
            emit_weighted_sum(&mut builder, &value, is_attack.collect());
        } else {
            if scores.normal_class == 1 {
                let one = builder.floats("one", &[1], [1.0]);
                builder.op("Sub", &[&one, &value]);
            }
            builder.rename_last(CHECKS);
        }
        Graph::Foreign(Box::new(self.finish(builder, 0)))
    }

    /// A graph in which the source's nodes read Levee's input, and the names of its shift and gain constants.
    fn connect_input(&self, scaling: Option<&Scaling>) -> (GraphBuilder, Option<[String; 2]>) {
        let mut builder = GraphBuilder::default();
        let mut value = INPUT.to_owned();
        let constants = scaling.map(|Scaling { shift, gain, .. }| {
            let [shift, gain] = [("shift", shift), ("gain", gain)]
                .map(|(name, values)| builder.floats(name, &[values.len()], values.iter().copied()));
            let centred = builder.op("Sub", &[INPUT, &shift]);
            value = builder.op("Mul", &[&centred, &gain]);
            [shift, gain]
        });
        if self.row_shape.len() > 1 {
            let shape = [-1].into_iter().chain(self.row_shape.iter().map(|&dim| dim as i64));
            let shape = builder.ints("input_shape", &[self.row_shape.len() + 1], shape);
            value = builder.op("Reshape", &[&value, &shape]);
        }
        builder.op("Identity", &[&value]);
        builder.rename_last(&self.input);
        let GraphProto { node, initializer, .. } = self.graph.clone();
        builder.graph.node.extend(node);
        builder.graph.initializer.extend(initializer);
        (builder, constants)
    }

    fn output_rows(&self, builder: &mut GraphBuilder, width: usize) -> String {
        let shape = builder.ints("output_shape", &[2], [-1, width as i64]);
        builder.op("Reshape", &[&self.output, &shape])
    }

    fn finish(&self, builder: GraphBuilder, expected: usize) -> ModelProto {
        ModelProto {
            ir_version: self.ir_version,
            opset_import: self.opsets.clone(),
            producer_name: "levee".into(),
            graph: Some(builder.finish(Widths { input: self.inputs(), checks: 1, expected })),
            ..ModelProto::default()
        }
    }
}

/// Makes the check a weighted sum of columns. Unlike the reductions, `MatMul` is written alike in every opset.
fn emit_weighted_sum(builder: &mut GraphBuilder, value: &str, weights: Vec<f32>) {
    let weights = builder.floats("check_weights", &[weights.len(), 1], weights);
    builder.op("MatMul", &[value, &weights]);
    builder.rename_last(CHECKS);
}
