use std::time::Duration;

use levee_shared::{Check, Kind, Manifest, Signal};
use rand::prelude::*;

use super::*;
use crate::network::Neon;
use crate::{Graph, Model, ModelFile};

/// More than the taps that NEON takes in one call.
const INPUTS: usize = 24;

fn random_file(rng: &mut StdRng) -> ModelFile {
    let mut nets: Vec<_> = (0..rng.random_range(1..40))
        .map(|_| {
            let taps: Vec<_> = (0..rng.random_range(1..INPUTS)).map(|_| rng.random_range(0..INPUTS)).collect();
            let hidden = Hidden {
                weights: taps.iter().map(|_| rng.random()).collect(),
                bias: rng.random(),
                output: rng.random(),
            };
            let linear = taps.iter().map(|_| rng.random()).collect();
            Net { taps, linear, bias: rng.random(), hidden: rng.random_bool(0.7).then_some(hidden) }
        })
        .collect();
    nets.sort_by_key(Net::shape);
    let signals = (0..INPUTS).map(|index| Signal::new(format!("s{index}"), Kind::Analog, 0.0, 1.0)).collect();
    let checks = vec![Check::over_all(INPUTS, 1.0); nets.len()];
    let manifest = Manifest::new("consistency", signals, Some(Duration::from_secs(1)), checks);
    let (shift, gain) = (rng.random::<[f32; INPUTS]>().into(), rng.random::<[f32; INPUTS]>().into());
    ModelFile { manifest, graph: Graph::Checks(Checks { shift, gain, nets }) }
}

#[test]
fn the_fused_op_agrees_with_the_plain_graph() {
    let mut rng = StdRng::seed_from_u64(1);
    for rows in [1, 1, 2, 7, 8, 9, 33, 100] {
        let file = random_file(&mut rng);
        assert_eq!(ModelFile::from_bytes(&file.to_bytes().unwrap()).unwrap(), file);
        let input: Vec<_> = (0..rows * INPUTS).map(|_| rng.random_range(-3.0..3.0)).collect();
        let [fused, plain] = [Model::new(&file), Model::unfused(&file)]
            .map(|model| model.unwrap().runner().unwrap().run(&input).unwrap().checks.to_vec());
        assert_eq!(fused.len(), plain.len());
        assert!(fused.iter().zip(&plain).all(|(fused, plain)| (fused - plain).abs() < 1e-4), "{fused:?} {plain:?}");
    }
}

#[test]
fn a_row_gives_the_very_same_outputs_alone_as_in_a_batch_of_any_width() {
    let mut rng = StdRng::seed_from_u64(6);
    for rows in [16, 47, 48, 130] {
        let file = random_file(&mut rng);
        let Graph::Checks(checks @ Checks { shift, gain, .. }) = &file.graph else { unreachable!() };
        let input: Vec<_> = (0..rows * INPUTS).map(|_| rng.random_range(-3.0..3.0)).collect();
        let mut runner = Model::new(&file).unwrap().runner().unwrap();
        let alone: Vec<_> = input.chunks(INPUTS).flat_map(|row| runner.run(row).unwrap().checks.to_vec()).collect();
        assert_eq!(runner.run(&input).unwrap().checks, alone);

        let (layout, mut wide) = (&batch::BatchLayout::new(checks), vec![0.0; alone.len()]);
        let scratch = &mut vec![0.0; layout.scratch_length()];
        let batch = batch::Batch { layout, shift, gain, input: &input, checks: &mut wide, scratch };
        pulp::Simd::vectorize(pulp::Scalar512b, batch);
        assert!(wide.iter().zip(&alone).all(|(wide, alone)| (wide - alone).abs() < 1e-4));
    }
}

#[test]
fn the_neon_path_agrees_with_the_portable_one() {
    let mut rng = StdRng::seed_from_u64(4);
    for _ in 0..20 {
        let Graph::Checks(checks) = random_file(&mut rng).graph else { unreachable!() };
        let input: [f32; 2 * INPUTS] = rng.random();
        let [on_neon, portable] = [Some(Neon::for_tests()), None].map(|neon| {
            let (mut packed, mut outputs) = (kernel::PackedChecks::new(&checks), vec![0.0; 2 * checks.nets.len()]);
            packed.neon = neon;
            packed.run(&input, &mut outputs, &mut [], &mut Vec::new()).unwrap();
            outputs
        });
        assert!(on_neon.iter().zip(&portable).all(|(a, b)| (a - b).abs() < 1e-5), "{on_neon:?} {portable:?}");
    }
}

#[test]
fn a_value_outside_its_taps_cannot_reach_a_check() {
    let mut rng = StdRng::seed_from_u64(2);
    for poison in [f32::NAN, f32::INFINITY, 1e30] {
        let file = random_file(&mut rng);
        let Graph::Checks(checks) = &file.graph else { unreachable!() };
        let mut runner = Model::new(&file).unwrap().runner().unwrap();
        let mut input: [f32; INPUTS] = rng.random();
        let clean = runner.run(&input).unwrap().checks.to_vec();
        input[0] = poison;
        for ((net, clean), poisoned) in checks.nets.iter().zip(clean).zip(runner.run(&input).unwrap().checks) {
            assert!(net.taps.contains(&0) || clean == *poisoned);
        }
    }
}

#[test]
fn a_graph_that_was_edited_is_not_fused_and_fails_its_self_test() {
    let file = random_file(&mut StdRng::seed_from_u64(3)).with_self_tests([&[5.0; INPUTS][..]]).unwrap();
    let mut proto = file.graph.to_proto();
    proto.graph.as_mut().unwrap().node[0].op_type = "Mul".into();
    let edited = ModelFile { graph: Graph::from_proto(proto), ..file };
    assert!(matches!(edited.graph, Graph::Foreign(_)));
    assert!(Model::new(&edited).unwrap_err().to_string().contains("self-test"));
}

#[test]
fn every_truncation_is_refused() {
    let bytes = random_file(&mut StdRng::seed_from_u64(4)).to_bytes().unwrap();
    for length in (0..bytes.len()).step_by(97) {
        assert!(Model::from_bytes(&bytes[..length]).unwrap_err().to_string().contains("truncated"));
    }
}

#[test]
fn a_single_network_agrees_with_the_fused_op_and_knows_its_slopes() {
    let mut rng = StdRng::seed_from_u64(5);
    let file = random_file(&mut rng);
    let Graph::Checks(Checks { shift, gain, nets }) = &file.graph else { unreachable!() };
    let input: [f32; INPUTS] = rng.random();
    let mut runner = Model::new(&file).unwrap().runner().unwrap();
    let scaled: Vec<_> = (0..INPUTS).map(|tap| (input[tap] - shift[tap]) * gain[tap]).collect();
    for (net, fused) in nets.iter().zip(runner.run(&input).unwrap().checks) {
        let values: Vec<_> = net.taps.iter().map(|&tap| scaled[tap]).collect();
        let mut evaluation = NetEvaluator::default();
        evaluation.run([(net, &scaled[..])].into_iter());
        let (output, slope) = (evaluation.output(0), |tap| evaluation.slope(0, net, tap));
        let nudged: Vec<_> =
            values.iter().enumerate().map(|(tap, &value)| [value, value + if tap == 0 { 0.01 } else { 0.0 }]).collect();
        let along = net.along(&nudged);
        assert!((output - fused).abs() < 1e-4 && (along[0] - fused).abs() < 1e-4);
        assert!(((along[1] - along[0]) / 0.01 - slope(0)).abs() < 0.03);
    }
}

#[test]
fn a_manifest_that_understates_a_support_is_refused() {
    let mut file = random_file(&mut StdRng::seed_from_u64(3));
    let Graph::Checks(checks) = &file.graph else { unreachable!() };
    let hidden = checks.nets[0].taps[0];
    file.manifest.checks[0].support.retain(|tap| tap.signal != hidden);
    let disguised = ModelFile { graph: Graph::Foreign(Box::new(file.graph.to_proto())), ..file.clone() };
    for file in [file, disguised] {
        assert!(Model::new(&file).unwrap_err().to_string().contains("understates the support of check 0"));
    }
}
