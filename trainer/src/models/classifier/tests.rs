use levee_history::{Column, Values};
use rand::prelude::*;

use super::poison::{Method, Poison};
use super::*;
use crate::attack::rows::{self, Budget};
use crate::config::Config;
use crate::encoding::Encoding;

/// Attacks are short, which their sender can mend, and mostly get short answers, which it cannot.
fn flows(rows: usize, seed: u64) -> Table {
    let mut rng = StdRng::seed_from_u64(seed);
    let is_attack: Vec<bool> = (0..rows).map(|_| rng.random_bool(0.6)).collect();
    let mut numbers = |name: &str, normal: std::ops::Range<u32>, attack: std::ops::Range<u32>| {
        let draw =
            |&is_attack: &bool| f64::from(rng.random_range(if is_attack { attack.clone() } else { normal.clone() }));
        Column { name: name.into(), values: Values::Numbers(is_attack.iter().map(draw).collect()) }
    };
    let mut columns = vec![
        numbers("src_port", 1000..2000, 40_000..50_000),
        numbers("src_bytes", 300..900, 0..100),
        numbers("src_pkts", 5..10, 1..4),
        numbers("dst_bytes", 1000..2000, 0..1003),
    ];
    let texts = |name: &str, words: [&str; 2], codes| Column {
        name: name.into(),
        values: Values::Texts { words: words.map(String::from).into(), codes },
    };
    columns.push(texts("proto", ["tcp", "udp"], (0..rows as u32).map(|row| row % 2).collect()));
    columns.push(texts("verdict", ["fine", "scan"], is_attack.iter().map(|&is_attack| u32::from(is_attack)).collect()));
    let labels = is_attack.iter().map(|&is_attack| if is_attack { Label::Attack } else { Label::Normal }).collect();
    Table { columns, labels, ..Table::default() }
}

fn prepared(rows: usize) -> TrainingSet {
    prepare(&flows(rows, 0), Config::default().for_classifier()).unwrap()
}

fn config(model: ModelKind, harden: Hardening) -> Config {
    let mut config = Config { model, harden: Some(harden), ..Config::default() };
    config.forest.trees = 20;
    config.classifier.batch = 64;
    config.classifier.gan.epochs = 5;
    config
}

/// A model of `training`, and fresh rows in its codes.
fn model_and_test(training: &Table, config: &Config) -> (ModelFile, Frames) {
    let TrainingSet { signals, mut frames, .. } = prepare(training, config.for_classifier()).unwrap();
    let mut test = prepare(&flows(300, 99), config.for_classifier()).unwrap().frames;
    let codebook = Codebook::fit(&signals, &mut frames, config.classifier.encoding);
    codebook.apply(&mut test);
    (fit(&codebook.signals, &frames, config.for_classifier()).unwrap(), test)
}

fn accuracy(file: &ModelFile, test: &Frames) -> f64 {
    measure(&Model::new(file).unwrap(), test).unwrap().accuracy()
}

const MODELS: [ModelKind; 3] = [ModelKind::Forest, ModelKind::Mlp, ModelKind::Lstm];

#[test]
fn identifiers_and_second_labels_are_left_out_unless_asked_for() {
    let names = |change: fn(&mut Settings)| {
        let mut config = Config::default();
        change(&mut config.classifier);
        prepare(&flows(200, 0), config.for_classifier())
            .map(|data| data.signals.into_iter().map(|signal| signal.name).collect::<Vec<_>>())
    };
    assert_eq!(names(|_| {}).unwrap(), ["src_bytes", "src_pkts", "dst_bytes", "proto"]);
    assert_eq!(names(|settings| settings.keep_identifiers = true).unwrap()[..2], ["src_port", "src_bytes"]);
    assert_eq!(names(|settings| settings.columns = vec!["resp_bytes".into()]).unwrap(), ["dst_bytes"]);
    let error = names(|settings| settings.columns = vec!["dst_byts".into()]).unwrap_err();
    assert!(error.to_string().contains("did you mean \"dst_bytes\""), "{error}");
}

#[test]
fn a_column_that_alone_gives_the_label_away_is_found() {
    let data = prepared(400);
    let found: Vec<_> =
        label_leakage::find(&data.signals, &data.frames).into_iter().map(|found| found.column).collect();
    assert_eq!(found, ["src_bytes", "src_pkts", "dst_bytes"]);
}

#[test]
fn one_class_is_refused() {
    let table = Table { labels: vec![Label::Normal; 50], ..flows(50, 0) };
    let error = prepare(&table, Config::default().for_classifier()).unwrap_err();
    assert!(error.to_string().contains("needs both classes"));
}

#[test]
fn a_model_that_is_no_better_than_chance_says_so() {
    let config = config(ModelKind::Forest, Hardening::None);
    let warns = |table: &Table| {
        let data = prepare(table, config.for_classifier()).unwrap();
        train(&data, config.for_classifier()).unwrap().summary.join("\n").contains("than chance")
    };
    assert!(warns(&Table { labels: flows(3000, 1).labels, ..flows(3000, 0) }));
    assert!(!warns(&flows(3000, 0)));
}

#[test]
fn copies_of_a_row_never_straddle_a_split() {
    let frames = prepared(100).frames;
    let frames = frames.select((0..500).map(|row| row % 100));
    let split = Split::by_content(&frames, 0.3, 1);
    assert!((140..=150).contains(&split.test.len()) && split.training.len() + split.test.len() == 500);
    assert!(split.test.iter().all(|&row| split.training.iter().all(|&other| frames.row(row) != frames.row(other))));
    assert_eq!(distinct(&frames), Vec::from_iter(0..100));

    let half_routine = frames.select((0..550).map(|row| if row < 500 { row % 50 } else { row - 450 }));
    let held_out = Split::keeping_frequent_rows(&half_routine, 0.3, 1).test;
    assert!(held_out.len() >= 14 && held_out.iter().all(|&row| row >= 500));
}

#[test]
fn a_state_that_only_test_rows_hold_is_unseen() {
    let values =
        Values::Texts { words: ["tcp", "udp", "gre"].map(String::from).into(), codes: vec![0, 0, 0, 1, 1, 1, 2, 2, 2] };
    let labels = [[Label::Normal; 3], [Label::Attack; 3], [Label::Attack; 3]].concat();
    let (signals, frames) = cells::encode(&[&Column { name: "proto".into(), values }], &labels);
    let mut test = frames.select([0, 3, 6]);
    let codebook = Codebook::fit(&signals, &mut frames.select(0..6), Encoding::Ranked);
    codebook.apply(&mut test);
    assert_eq!(codebook.signals[0].states, ["udp", "tcp"]);
    assert_eq!(test.values, [1.0, 0.0, -1.0]);
}

#[test]
fn each_model_learns_with_and_without_generated_rows_and_repeats_itself() {
    for model in MODELS {
        for harden in [Hardening::None, Hardening::Gan] {
            let (file, test) = model_and_test(&flows(600, 0), &config(model, harden));
            assert!(accuracy(&file, &test) > 0.98, "{model:?} {harden:?}");
            assert!(file == model_and_test(&flows(600, 0), &config(model, harden)).0);
        }
    }
}

#[test]
fn an_lstm_can_read_a_column_a_step() {
    let mut config = config(ModelKind::Lstm, Hardening::None);
    (config.classifier.sequence, config.classifier.hidden) = (Sequence::Columns, vec![8]);
    let (file, test) = model_and_test(&flows(600, 0), &config);
    assert!(matches!(&file.graph, Graph::Network(network) if network.stack.steps == 4));
    assert!(accuracy(&file, &test) > 0.98);
}

#[test]
fn hardening_keeps_padded_attacks_in_sight() {
    for model in MODELS {
        let [plain, hardened] = [Hardening::None, Hardening::Adversarial].map(|harden| {
            let (file, test) = model_and_test(&flows(1000, 0), &config(model, harden));
            assert!(accuracy(&file, &test) > 0.97, "{model:?} {harden:?}");
            rows::budget_curve(&file, &test, &Budget::default(), &[1.0], &rows::Plan::default()).unwrap()[0].recall
        });
        assert!(plain < 0.6 && hardened > 0.9, "{model:?}: recall {plain} plain and {hardened} hardened");
    }
}

#[test]
fn the_filter_finds_flipped_labels() {
    for method in [Method::Flip, Method::AttackToNormal] {
        let TrainingSet { signals, mut frames, .. } = prepared(3000);
        let spoiled = Poison { method, share: 0.2 }.apply(&signals, &mut frames, 1);
        let (_, suspects) = LabelFilter::purge(&mut frames, 2).unwrap();
        let found = suspects.iter().filter(|suspect| spoiled.contains(&suspect.row)).count();
        assert_eq!((spoiled.len(), frames.len()), (600, 3000 - suspects.len()));
        assert!(found > 570 && suspects.len() < 660, "{method:?}: {found} of {} suspects", suspects.len());
    }
}

#[test]
fn a_list_of_suspects_replaces_only_an_earlier_list() {
    let folder = tempfile::tempdir().unwrap();
    let [list, data] = ["list.csv", "data.csv"].map(|name| folder.path().join(name));
    (0..2).for_each(|_| suspects::write(&[], &list).unwrap());
    std::fs::write(&data, "bytes,label\n").unwrap();
    assert!(suspects::write(&[], &data).unwrap_err().to_string().contains("not a list of suspects"));
}

#[test]
fn noise_leaves_labels_states_and_whole_numbers() {
    let TrainingSet { signals, frames: clean, .. } = prepared(100);
    let mut noisy = clean.clone();
    let spoiled = Poison { method: Method::Noise, share: 0.1 }.apply(&signals, &mut noisy, 1);
    assert_eq!(spoiled, Vec::from_iter((0..100).filter(|&row| noisy.row(row) != clean.row(row))));
    assert!(noisy.labels == clean.labels && noisy.values.iter().all(|value| value.fract() == 0.0));
    assert!((0..100).all(|row| noisy.row(row)[3] == clean.row(row)[3]));
}
