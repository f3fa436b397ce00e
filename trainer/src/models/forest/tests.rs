use levee_onnx::forest::Node;

use super::*;
use crate::attack::trees::evade;
use crate::attack::{DerivedSignal, Domain, FeasibleSet, FeatureBounds};

const WIDTH: usize = 5;

/// Whole numbers below `values`. The label follows three columns, and is wrong for a share `noise` of the rows.
fn table(rows: usize, values: u32, noise: f64, seed: u64) -> (Vec<f32>, Vec<bool>) {
    let mut rng = StdRng::seed_from_u64(seed);
    let table: Vec<_> = (0..rows * WIDTH).map(|_| rng.random_range(0..values) as f32).collect();
    let labels = table.chunks(WIDTH).map(|row| is_attack(row, values) != rng.random_bool(noise)).collect();
    (table, labels)
}

fn is_attack(row: &[f32], values: u32) -> bool {
    (row[0] + row[1] >= values as f32) != (row[2] < 0.3 * values as f32)
}

fn trees(trees: usize) -> Settings {
    Settings { trees, ..Settings::default() }
}

#[test]
fn learns_a_rule_that_no_single_column_shows() {
    let ((rows, labels), (unseen, truth)) = (table(5000, 100_000, 0.0, 1), table(1000, 100_000, 0.0, 2));
    let forest = fit(&rows, WIDTH, &labels, &trees(30), 0).unwrap();
    let right = unseen.chunks(WIDTH).zip(truth).filter(|(row, truth)| (forest.probability(row) > 0.5) == *truth);
    assert!(right.count() > 960);
}

#[test]
fn the_forest_depends_on_the_seed_and_not_on_the_threads() {
    let (rows, labels) = table(2000, 1000, 0.1, 1);
    let on = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| fit_with_out_of_bag(&rows, WIDTH, &labels, &trees(8), seed).unwrap())
    };
    assert!(on(1, 7) == on(3, 7));
    assert!(on(1, 7).0 != on(1, 8).0);
}

#[test]
fn out_of_bag_probabilities_see_through_flipped_labels() {
    let (rows, labels) = table(4000, 1000, 0.1, 1);
    let (_, probabilities) = fit_with_out_of_bag(&rows, WIDTH, &labels, &trees(50), 0).unwrap();
    let flipped =
        rows.chunks(WIDTH).zip(labels).zip(probabilities).filter(|((row, label), _)| is_attack(row, 1000) != *label);
    let doubted: Vec<_> = flipped.map(|((_, label), probability)| (probability > 0.5) != label).collect();
    assert!(doubted.iter().filter(|&&doubted| doubted).count() > doubted.len() * 85 / 100);
}

#[test]
fn repeated_rows_count_as_often_as_they_occur() {
    let labels: Vec<_> = (0..4000).map(|row| row % 4 == 0).collect();
    let forest = fit(&[1.0; 4000], 1, &labels, &trees(20), 0).unwrap();
    assert!((forest.probability(&[1.0]) - 0.25).abs() < 0.01);
}

#[test]
fn extreme_and_missing_values_are_split_as_they_are_scored() {
    let values = [f32::NEG_INFINITY, f32::MIN, 0.0, 1.0, 1f32.next_up(), f32::MAX, f32::INFINITY, f32::NAN];
    let labels = [true, false, true, false, true, false, true, true];
    let forest = fit(&values.repeat(50), 1, &labels.repeat(50), &trees(5), 0).unwrap();
    assert_eq!(values.map(|value| forest.probability(&[value]) > 0.5), labels);
}

#[test]
fn depth_is_limited_and_useless_input_is_refused() {
    let (rows, labels) = table(500, 1000, 0.3, 1);
    let forest = fit(&rows, WIDTH, &labels, &Settings { max_depth: Some(3), ..trees(5) }, 0).unwrap();
    assert!(forest.trees().iter().all(|tree| tree.depth() == 3));
    assert!(matches!(fit(&[1.0], 1, &[true], &trees(9), 0).unwrap().trees()[8].nodes(), [Node::Leaf(1.0)]));
    assert!(fit(&rows, WIDTH, &labels, &trees(0), 0).unwrap_err().to_string().contains("forest.trees"));
    assert!(fit(&[], WIDTH, &[], &trees(1), 0).is_err());
}

#[test]
fn evasion_succeeds_exactly_where_trying_every_allowed_row_does() {
    let (rows, labels) = table(1500, 12, 0.15, 3);
    let forest = fit(&rows, WIDTH, &labels, &trees(15), 0).unwrap();
    for (index, row) in rows.chunks(WIDTH).take(300).enumerate() {
        let feature = |(signal, reach): (usize, f32)| {
            let low = row[signal];
            FeatureBounds { signal, low, high: low + reach, unit: 1.0, domain: Domain::Integer, add_only: true }
        };
        let features = [(0, 3.0), (2, 2.0), (4, 3.0)].map(feature).into();
        let sum = DerivedSignal { signal: 1, terms: vec![(0, 1.0), (4, 2.0)] };
        let derived = if index % 2 == 0 { vec![sum] } else { Vec::new() };
        let set = FeasibleSet { origin: row, features, derived };
        let nth_row = |number: usize| set.row(|feature| feature.low + ((number >> feature.signal) & 3) as f32);
        let least = (0..64).map(|number| forest.probability(&nth_row(number))).fold(1.0, f32::min);
        // Only the very best row reaches the first threshold, and none reaches the second.
        for (threshold, can_evade) in [(least, true), (least - 1e-4, false)] {
            let evasion = evade(&forest, &set, threshold);
            assert!(evasion.is_exact && set.allows(&evasion.row));
            assert_eq!(evasion.probability <= threshold, can_evade);
        }
    }
}
