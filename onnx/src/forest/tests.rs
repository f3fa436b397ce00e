use levee_shared::{Check, Kind, Manifest, Signal};
use rand::prelude::*;

use super::*;
use crate::{Graph, Model, ModelFile};

const INPUTS: usize = 6;
/// Few values, so that rows often sit exactly on a threshold.
const VALUES: [f32; 10] = [f32::NEG_INFINITY, -3.0, -1e-40, -0.0, 0.0, 1e-40, 0.5, 2.0, 1e30, f32::INFINITY];

fn random_forest(rng: &mut StdRng, trees: usize, depth: u32) -> Forest {
    let mut grow = |left: u32| {
        Some(if left == 0 || rng.random_bool(0.25) {
            NodeSpec::Leaf(rng.random())
        } else {
            let (input, threshold) = (rng.random_range(0..INPUTS), *VALUES.choose(rng)?);
            NodeSpec::Split { input, threshold, low: left - 1, high: left - 1 }
        })
    };
    Forest::new(INPUTS, (0..trees).map(|_| Tree::unfold(depth, &mut grow).unwrap()).collect()).unwrap()
}

fn file_of(forest: &Forest) -> ModelFile {
    let signals = (0..INPUTS).map(|index| Signal::new(format!("s{index}"), Kind::Analog, 0.0, 1.0)).collect();
    let manifest = Manifest::new("forest", signals, None, vec![Check::over_all(INPUTS, 0.5)]);
    ModelFile { manifest, graph: Graph::Forest(forest.clone()) }
}

fn assert_scores(model: &Model, forest: &Forest, input: &[f32]) {
    let mut runner = model.runner().unwrap();
    let checks = runner.run(input).unwrap().checks;
    assert_eq!(checks.len(), input.len() / INPUTS);
    for (check, row) in checks.iter().zip(input.chunks(INPUTS)) {
        assert!((check - forest.probability(row)).abs() < 1e-5, "{row:?} gives {check}");
    }
}

#[test]
fn the_fused_op_agrees_with_a_plain_walk_and_with_the_plain_graph() {
    let mut rng = StdRng::seed_from_u64(1);
    for (trees, depth, rows) in [(1, 0, 1), (1, 9, 50), (7, 3, 1), (8, 12, 9), (9, 5, 300), (128, 6, 20), (300, 4, 7)] {
        let forest = random_forest(&mut rng, trees, depth);
        let file = file_of(&forest);
        assert_eq!(ModelFile::from_bytes(&file.to_bytes().unwrap()).unwrap(), file);
        let mut input: Vec<_> = (0..rows * INPUTS).map(|_| *VALUES.choose(&mut rng).unwrap()).collect();
        assert_scores(&Model::unfused(&file).unwrap(), &forest, &input);
        let nans = [f32::NAN, -f32::NAN].into_iter().cycle();
        input.iter_mut().step_by(7).zip(nans).for_each(|(value, nan)| *value = nan);
        assert_scores(&Model::new(&file).unwrap(), &forest, &input);
    }
}

#[test]
fn every_tree_may_outlast_many_rounds_of_the_walk() {
    let chain = |left: u32| match left {
        0 => Some(NodeSpec::Leaf(0.0)),
        1 => Some(NodeSpec::Leaf(1.0)),
        _ => Some(NodeSpec::Split { input: 0, threshold: 0.0, low: 0, high: left - 1 }),
    };
    for trees in [127, 128, 129] {
        let forest = Forest::new(INPUTS, vec![Tree::unfold(40, chain).unwrap(); trees]).unwrap();
        assert_scores(&Model::new(&file_of(&forest)).unwrap(), &forest, &[1.0; INPUTS]);
    }
}

#[test]
fn the_largest_tree_runs_and_a_larger_one_is_refused() {
    let halve = |(start, end): (usize, usize)| {
        let middle = start.midpoint(end);
        Some(match end - start {
            1 => NodeSpec::Leaf((start % 7) as f32 / 7.0),
            _ => NodeSpec::Split { input: 0, threshold: middle as f32, low: (start, middle), high: (middle, end) },
        })
    };
    assert!(Tree::unfold((0, MAX_LEAVES + 1), halve).is_none());
    let forest = Forest::new(INPUTS, vec![Tree::unfold((0, MAX_LEAVES), halve).unwrap()]).unwrap();
    let input: Vec<_> = (0..=MAX_LEAVES).step_by(257).flat_map(|value| [value as f32; INPUTS]).collect();
    assert_scores(&Model::new(&file_of(&forest)).unwrap(), &forest, &input);
}

#[test]
fn a_damaged_ensemble_is_refused_or_runs_to_an_end() {
    let mut rng = StdRng::seed_from_u64(2);
    let mut refused = 0;
    for _ in 0..400 {
        let file = file_of(&random_forest(&mut rng, 3, 4));
        let mut proto = file.graph.to_proto();
        let attributes = &mut proto.graph.as_mut().unwrap().node[0].attribute;
        let list = attributes.iter_mut().filter(|list| !list.ints.is_empty()).choose(&mut rng).unwrap();
        match *[-1, 0, 1, 2, INPUTS as i64, 1 << 40, i64::MAX].choose(&mut rng).unwrap() {
            2 => list.ints.truncate(1),
            number => *list.ints.choose_mut(&mut rng).unwrap() = number,
        }
        match (ModelFile { graph: Graph::from_proto(proto), ..file }).with_self_tests([&VALUES[2..8]]) {
            Ok(file) => assert!(file.manifest.self_tests[0].checks[0] >= 0.0),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 100, "{refused}");
}
