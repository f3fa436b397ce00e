//! Writes a network as standard ONNX operators, and recovers it from them.

use std::iter;

use tract_onnx::pb::GraphProto;
use tract_onnx::pb::tensor_proto::DataType;

use super::{Activation, Head, Layer, Network, Scaling, Stack, Stage, gate};
use crate::builder::{CHECKS, Constants, EXPECTED, GraphBuilder, INPUT, int, ints};

/// The order in which ONNX keeps an LSTM's gates.
const ONNX_GATES: [usize; 4] = [gate::INPUT, gate::OUTPUT, gate::FORGET, gate::CANDIDATE];
const ACTIVATIONS: [Activation; 3] = [Activation::Linear, Activation::Relu, Activation::Tanh];

/// The ONNX operator's name, which is also the suffix of the name of the layer's weights.
fn operator(activation: Activation) -> &'static str {
    match activation {
        Activation::Linear => "Linear",
        Activation::Relu => "Relu",
        Activation::Tanh => "Tanh",
    }
}

pub(super) fn emit(network: &Network, graph: &mut GraphBuilder) {
    let Network { scaling, stack, parameters, head } = network;
    let shift = graph.floats("shift", &[stack.inputs], scaling.shift.iter().copied());
    let gain = graph.floats("gain", &[stack.inputs], scaling.gain.iter().copied());
    let input = if scaling.has_logs() { emit_logs(graph, &scaling.log) } else { INPUT.to_owned() };
    let centred = graph.op("Sub", &[&input, &shift]);
    let scaled = graph.op("Mul", &[&centred, &gain]);

    let mut is_sequence = false;
    let mut value = scaled.clone();
    for (index, stage) in stack.stages().enumerate() {
        let (name, parameters) = (format!("layer{index}"), &parameters[stage.parameters()]);
        if is_sequence != matches!(stage.layer, Layer::Lstm(_)) {
            is_sequence = !is_sequence;
            value = if is_sequence { emit_steps(graph, &stage, &value) } else { emit_last_step(graph, stack, &value) };
        }
        value = match stage.layer {
            Layer::Dense(_, activation) => emit_dense(graph, &name, &stage, activation, parameters, &value),
            Layer::Lstm(_) => emit_lstm(graph, &name, &stage, parameters, &value),
        };
    }

    if *head == Head::Probability {
        graph.op("Sigmoid", &[&value]);
        return graph.rename_last(CHECKS);
    }
    let error = graph.op("Sub", &[&value, &scaled]);
    let squared = graph.op("Mul", &[&error, &error]);
    graph.op_with("ReduceMean", &[&squared], [ints("axes", [1])]);
    graph.rename_last(CHECKS);
    let spread = graph.op("Div", &[&value, &gain]);
    graph.op("Add", &[&spread, &shift]);
    graph.rename_last(EXPECTED);
}

fn emit_logs(graph: &mut GraphBuilder, log: &[bool]) -> String {
    let flags = graph.ints("log", &[log.len()], log.iter().map(|&is_log| i64::from(is_log)));
    let one = graph.floats("one", &[1], [1.0]);
    let size = graph.op("Abs", &[INPUT]);
    let argument = graph.op("Add", &[&size, &one]);
    let logs = graph.op("Log", &[&argument]);
    let sign = graph.op("Sign", &[INPUT]);
    let signed = graph.op("Mul", &[&logs, &sign]);
    let is_log = graph.op_with("Cast", &[&flags], [int("to", DataType::Bool as i64)]);
    graph.op("Where", &[&is_log, &signed, INPUT])
}

/// Gives `[steps, batch, inputs]`.
fn emit_steps(graph: &mut GraphBuilder, stage: &Stage, rows: &str) -> String {
    let shape = graph.ints("steps", &[3], [0, stage.steps as i64, stage.inputs as i64]);
    let by_row = graph.op("Reshape", &[rows, &shape]);
    graph.op_with("Transpose", &[&by_row], [ints("perm", [1, 0, 2])])
}

fn emit_last_step(graph: &mut GraphBuilder, stack: &Stack, sequence: &str) -> String {
    let last = graph.ints("last_step", &[], [stack.steps as i64 - 1]);
    graph.op("Gather", &[sequence, &last])
}

fn emit_dense(
    graph: &mut GraphBuilder,
    name: &str,
    stage: &Stage,
    activation: Activation,
    parameters: &[f32],
    input: &str,
) -> String {
    let [weights, _, bias] = stage.gate(0, stage.units).map(|part| parameters[part].iter().copied());
    let weights = graph.floats(&format!("{name}.{}", operator(activation)), &[stage.inputs, stage.units], weights);
    let bias = graph.floats(&format!("{name}.bias"), &[stage.units], bias);
    let sums = graph.op("Gemm", &[input, &weights, &bias]);
    if activation == Activation::Linear { sums } else { graph.op(operator(activation), &[&sums]) }
}

/// A single-step LSTM has no forget gate and no recurrent weights, so these are written as zeros.
fn emit_lstm(graph: &mut GraphBuilder, name: &str, stage: &Stage, parameters: &[f32], input: &str) -> String {
    let units = stage.units;
    let by_unit = |part: usize, depth: usize| {
        ONNX_GATES.into_iter().flat_map(move |gate| {
            let rows = parameters.get(stage.gate(gate, units)[part].clone()).unwrap_or_default();
            (0..units * depth).map(move |at| rows.get(at % depth * units + at / depth).copied().unwrap_or(0.0))
        })
    };
    let weights = graph.floats(&format!("{name}.LSTM"), &[1, 4 * units, stage.inputs], by_unit(0, stage.inputs));
    let recurrent = graph.floats(&format!("{name}.recurrent"), &[1, 4 * units, units], by_unit(1, units));
    let bias =
        graph.floats(&format!("{name}.bias"), &[1, 8 * units], by_unit(2, 1).chain(iter::repeat_n(0.0, 4 * units)));
    let direction = graph.ints(&format!("{name}.direction_axis"), &[1], [1]);
    let outputs = graph.op_with("LSTM", &[input, &weights, &recurrent, &bias], [int("hidden_size", units as i64)]);
    graph.op("Squeeze", &[&outputs, &direction])
}

pub(super) fn recover(graph: &GraphProto) -> Option<Network> {
    let mut constants = Constants::of(graph);
    let ([inputs], shift) = constants.floats("shift")?;
    let gain = constants.floats_shaped("gain", [inputs])?;
    let flags = constants.ints::<1>("log");
    let log = flags.map_or(vec![false; inputs], |(_, flags)| flags.iter().map(|&flag| flag != 0).collect());
    constants.floats::<1>("one");
    let steps = constants.ints::<1>("steps").map_or(Some(1), |(_, shape)| usize::try_from(*shape.get(1)?).ok())?;

    let (mut layers, mut parameters) = (Vec::new(), Vec::new());
    while let Some(layer) = recover_lstm(&mut constants, steps, &mut parameters) {
        layers.push(layer);
    }
    constants.ints::<0>("last_step");
    while let Some(layer) = recover_dense(&mut constants, &mut parameters) {
        layers.push(layer);
    }
    let head = if graph.output.len() > 1 { Head::Reconstruction } else { Head::Probability };
    let network =
        Network { scaling: Scaling { log, shift, gain }, stack: Stack { inputs, steps, layers }, parameters, head };
    network.verify().is_ok().then_some(network)
}

fn recover_dense(constants: &mut Constants<'_>, parameters: &mut Vec<f32>) -> Option<Layer> {
    let mut activations = ACTIVATIONS.into_iter();
    let (activation, ([_, units], weights)) =
        activations.find_map(|activation| Some((activation, constants.floats::<2>(operator(activation))?)))?;
    parameters.extend(weights.into_iter().chain(constants.floats_shaped(".bias", [units])?));
    Some(Layer::Dense(units, activation))
}

fn recover_lstm(constants: &mut Constants<'_>, steps: usize, parameters: &mut Vec<f32>) -> Option<Layer> {
    let ([_, sums, inputs], weights) = constants.floats(".LSTM")?;
    let units = sums / 4;
    let recurrent = constants.floats_shaped(".recurrent", [1, sums, units])?;
    let bias = constants.floats_shaped(".bias", [1, 8 * units])?;
    constants.ints::<1>(".direction_axis")?;
    let (gates, recurrent_inputs) = if steps > 1 { (4, units) } else { (3, 0) };
    for gate in 0..gates {
        let first = ONNX_GATES.iter().position(|&other| other == gate)? * units;
        for (values, depth) in [(&weights, inputs), (&recurrent, recurrent_inputs), (&bias, 1)] {
            parameters.extend((0..depth * units).map(|at| values[(first + at % units) * depth + at / units]));
        }
    }
    Some(Layer::Lstm(units))
}
