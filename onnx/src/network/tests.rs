use levee_shared::{Check, Kind, Manifest, Signal};
use rand::prelude::*;

use super::*;
use crate::{Graph, Model, ModelFile};

fn numbers(count: usize, size: f32, rng: &mut StdRng) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-size..size)).collect()
}

fn random_file(stack: Stack, head: Head, rng: &mut StdRng) -> ModelFile {
    let inputs = stack.inputs;
    let log = (0..inputs).map(|_| head == Head::Probability && rng.random()).collect();
    let scaling = Scaling::standard(&numbers(20 * inputs, 50.0, rng), log);
    let parameters = numbers(stack.parameters(), 0.4, rng);
    let signals = (0..inputs).map(|index| Signal::new(format!("s{index}"), Kind::Analog, 0.0, 1.0)).collect();
    let manifest = Manifest::new("test", signals, None, vec![Check::over_all(inputs, 1.0)]);
    ModelFile { manifest, graph: Graph::Network(Network { scaling, stack, parameters, head }) }
}

fn random_files(rng: &mut StdRng) -> [ModelFile; 4] {
    let [inputs, wide, narrow] = [20, 80, 12].map(|most| rng.random_range(1..most));
    [
        (Stack::dense(&[inputs, wide, narrow, inputs], Activation::Tanh), Head::Reconstruction),
        (Stack::dense(&[inputs, wide, narrow, 1], Activation::Relu), Head::Probability),
        (Stack::lstm(&[inputs, wide, narrow, 1], 1), Head::Probability),
        // From four steps on, tract takes another path, which fails on some narrow layers.
        (Stack::lstm(&[3 * inputs, narrow, narrow + 1, 1], 3), Head::Probability),
    ]
    .map(|(stack, head)| random_file(stack, head, rng))
}

fn outputs(model: &Model, input: &[f32]) -> Vec<f32> {
    let mut runner = model.runner().unwrap();
    let outputs = runner.run(input).unwrap();
    [outputs.checks, outputs.expected].concat()
}

fn assert_close(found: &[f32], wanted: &[f32], tolerance: f32) {
    assert_eq!(found.len(), wanted.len());
    for (found, wanted) in found.iter().zip(wanted) {
        assert!((found - wanted).abs() <= tolerance * wanted.abs().max(1.0), "{found} is not {wanted}");
    }
}

#[test]
fn the_product_agrees_with_three_plain_loops() {
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..200 {
        let [rows, depth, width] = [20, 300, 200].map(|most| rng.random_range(1..most));
        let width = padded(width);
        let [left, right, bias, before] =
            [rows * depth, depth * width, width, rows * width].map(|count| numbers(count, 1.0, &mut rng));
        let (is_transposed, has_bias): (bool, bool) = rng.random();
        let plain = |at: usize| {
            let (row, column) = (at / width, at % width);
            let factor = |term| left[if is_transposed { term * rows + row } else { row * depth + term }];
            let sum: f32 = (0..depth).map(|term| factor(term) * right[term * width + column]).sum();
            sum + if has_bias { bias[column] } else { before[at] }
        };
        let (plain, mut out, mut on_neon) =
            ((0..rows * width).map(plain).collect::<Vec<_>>(), before.clone(), before.clone());
        let factor = if is_transposed { Left::rows(&left, rows).transposed() } else { Left::rows(&left, depth) };
        let bias = has_bias.then_some(&bias[..]);
        multiply(factor, &right, bias, &mut out, width);
        product::multiply_neon(Neon::for_tests(), factor, &right, bias, &mut on_neon, width);
        assert_close(&out, &plain, 1e-4);
        assert_close(&on_neon, &plain, 1e-4);
        let mut wide = before.clone();
        let simd = pulp::Scalar512b;
        product::multiply_with(|job| pulp::Simd::vectorize(simd, job), factor, &right, bias, &mut wide, width);
        assert_close(&wide, &plain, 1e-4);
    }
}

#[test]
fn the_fused_op_agrees_with_the_plain_graph() {
    let mut rng = StdRng::seed_from_u64(2);
    for rows in [1, 1, 3, 8, 49, 100] {
        for file in random_files(&mut rng) {
            assert_eq!(ModelFile::from_bytes(&file.to_bytes().unwrap()).unwrap(), file);
            let input = numbers(rows * file.manifest.inputs(), 60.0, &mut rng);
            let [fused, plain] =
                [Model::new(&file), Model::unfused(&file)].map(|model| outputs(&model.unwrap(), &input));
            assert_close(&fused, &plain, 2e-4);
        }
    }
}

#[test]
fn a_row_scores_exactly_the_same_alone_as_in_a_batch() {
    let mut rng = StdRng::seed_from_u64(3);
    for file in random_files(&mut rng) {
        let (model, inputs) = (Model::new(&file).unwrap(), file.manifest.inputs());
        let input = numbers(59 * inputs, 60.0, &mut rng);
        let alone: Vec<_> = input.chunks(inputs).map(|row| outputs(&model, row)[0]).collect();
        assert_eq!(alone, outputs(&model, &input)[..59]);
    }
}

#[test]
fn a_batch_of_several_chunks_scores_as_its_rows_do() {
    let mut rng = StdRng::seed_from_u64(5);
    let file = random_file(Stack::dense(&[300, 70, 300], Activation::Tanh), Head::Reconstruction, &mut rng);
    let (model, input) = (Model::new(&file).unwrap(), numbers(193 * 300, 60.0, &mut rng));
    let alone: Vec<_> = input.chunks(300).map(|row| outputs(&model, row)).collect();
    let by_output = alone.iter().map(|row| &row[..1]).chain(alone.iter().map(|row| &row[1..]));
    assert_eq!(outputs(&model, &input), by_output.collect::<Vec<_>>().concat());
    assert!(model.runner().unwrap().run(&input[1..]).is_err());
}

#[test]
fn logarithms_are_exact_and_invert() {
    let scaling = Scaling { log: vec![true], ..Scaling::identity(1) };
    let values: Vec<f32> = (-40..400).flat_map(|power| [1.2f32.powi(power), -(1.1f32.powi(power))]).collect();
    let exact: Vec<_> = values.iter().map(|value| value.abs().ln_1p().copysign(*value)).collect();
    assert_close(&scaling.apply(&values), &exact, 3e-7);
    assert_close(&scaling.invert(&exact), &values, 1e-5);
    assert_eq!(format!("{:?}", scaling.apply(&[0.0, f32::NAN, f32::NEG_INFINITY])), "[0.0, NaN, -inf]");
}

#[test]
fn a_constant_column_keeps_its_units() {
    let scaling = Scaling::min_max(&[5.0, 1.0, 5.0, 3.0], vec![false; 2]);
    assert_eq!(scaling.apply(&[7.0, 2.0]), [2.0, 0.5]);
}

#[test]
fn a_graph_whose_shapes_were_edited_is_never_taken_for_a_network() {
    for file in random_files(&mut StdRng::seed_from_u64(4)) {
        let proto = file.graph.to_proto();
        for index in 0..proto.graph.as_ref().unwrap().initializer.len() {
            let mut edited = proto.clone();
            let constant = &mut edited.graph.as_mut().unwrap().initializer[index];
            constant.raw_data.extend(constant.raw_data.clone());
            constant.dims.iter_mut().take(1).for_each(|dim| *dim *= 2);
            assert!(matches!(Graph::from_proto(edited), Graph::Foreign(_)));
        }
    }
}
