use levee_onnx::Model;
use levee_onnx::network::Layer;
use levee_shared::Frame;

use super::threshold::{Scored, from_best_f1, from_budget};
use super::*;
use crate::config::Config;
use crate::metrics::Metrics;
use crate::models::{Hardening, ModelKind};
use crate::training::train;
use crate::{plant, scoring};

fn quick(settings: Settings) -> Config {
    Config { model: ModelKind::Autoencoder, autoencoder: Settings { epochs: 8, ..settings }, ..Config::default() }
}

fn pareto_scores(count: usize, rng: &mut StdRng) -> Vec<Scored> {
    (0..count).map(|frame| Scored { frame, score: rng.random_range(1e-9..1.0f32).powf(-0.2) }).collect()
}

#[test]
fn fifty_one_inputs_give_the_papers_widths() {
    let stack = Objective::new(51, Hardening::None, &Settings::default()).stack;
    let widths: Vec<_> = stack.stages().map(|stage| stage.units).collect();
    assert_eq!(widths, [43, 35, 26, 18, 26, 35, 43, 51]);
    assert!(matches!(Objective::new(1, Hardening::None, &Settings::default()).stack.layers[3], Layer::Dense(1, _)));
}

#[test]
fn the_hardened_losses_are_the_papers_equations() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut settings = Settings::default();
    settings.sensitivity.squared = false;
    let objective = Objective::new(9, Hardening::Adversarial, &settings);
    let parameters = nn::initial_parameters(&objective.stack, &mut rng);
    let row: [f32; 9] = rng.random();
    let moved = objective.attack(&parameters, &row).unwrap();
    let scorer = objective.scorer(&parameters).unwrap();
    assert!(scorer.scores(&moved)[0] > scorer.scores(&row)[0]);

    let (tensor, matrix) = (nn::vector(parameters.clone()), |row: &[f32]| nn::matrix(row.to_vec(), 9));
    let encoder = objective.stack.split_at(4).0;
    let run = |stack: &levee_onnx::network::Stack, row: &[f32]| {
        nn::values(nn::forward(stack, nn::vector(parameters[..stack.parameters()].to_vec()), matrix(row)))
    };
    let squared = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
    let drift = squared(&run(&encoder, &row), &run(&encoder, &moved));
    let second = (squared(&row, &run(&objective.stack, &moved)) + 0.091 * drift) / 9.0;
    let third = squared(&row, &run(&objective.stack, &row)).sqrt() + drift.sqrt();
    assert!((nn::values(objective.adversarial_loss(&tensor, matrix(&row), matrix(&moved)))[0] - second).abs() < 1e-6);
    assert!((nn::values(objective.sensitivity_loss(&tensor, matrix(&row), matrix(&moved)))[0] - third).abs() < 1e-5);
}

#[test]
fn the_budget_holds_beyond_the_frames_that_set_it() {
    let mut rng = StdRng::seed_from_u64(2);
    let threshold = from_budget(&pareto_scores(20_000, &mut rng), 0.2, 0).threshold;
    let alarms = pareto_scores(2_000_000, &mut rng).iter().filter(|scored| scored.score > threshold).count();
    assert!((4..=60).contains(&alarms), "{alarms} alarms where 20 are allowed");
}

#[test]
fn a_short_history_never_gives_a_threshold_out_of_reach() {
    let calibration = from_budget(&pareto_scores(400, &mut StdRng::seed_from_u64(4)), 1e-30, 0);
    assert!(calibration.is_capped && calibration.threshold < 50.0, "{calibration:?}");
}

#[test]
fn an_unlabelled_incident_does_not_raise_the_threshold() {
    let mut normal = pareto_scores(5_000, &mut StdRng::seed_from_u64(3));
    let clean = from_budget(&normal, 0.5, 3).threshold;
    normal[100..110].iter_mut().for_each(|scored| scored.score = 1e4);
    let calibration = from_budget(&normal, 0.5, 3);
    assert!(calibration.threshold < 1.2 * clean);
    assert_eq!(calibration.incidents[0], 109);
}

#[test]
fn the_best_f1_threshold_never_splits_a_tie_and_needs_both_labels() {
    use Label::*;
    let (scores, labels) = ([9.0, 5.0, 5.0, 1.0, f32::NAN, 7.0], [Attack, Attack, Normal, Normal, Attack, Unknown]);
    assert_eq!(from_best_f1(&scores, &labels).unwrap(), (3.0, 4.0 / 6.0));
    assert!(from_best_f1(&scores, &[Normal; 6]).is_err() && from_best_f1(&scores, &[Attack; 6]).is_err());
}

#[test]
fn frames_with_attacks_or_missing_values_are_not_learned() {
    let clean = plant::simulate(1, 4, false).training_set();
    let mut dirty = clean.clone();
    for (value, label) in [(1e6, Label::Attack), (f32::NAN, Label::Normal)] {
        let values = vec![value; clean.frames.width];
        dirty.frames.push(&Frame { values: &values, ..clean.frames.frame(0) }, label);
    }
    let [clean, dirty] = [clean, dirty].map(|data| train(&data, &quick(Settings::default())).unwrap().file);
    assert!(clean.graph == dirty.graph && clean.manifest.checks == dirty.manifest.checks);
}

#[test]
fn every_hardening_learns_the_plant_and_catches_attacks() {
    let (history, attacked) = (plant::simulate(1, 56, false).training_set(), plant::simulate(2, 12, true).frames);
    for harden in [Hardening::None, Hardening::Adversarial, Hardening::Sensitivity] {
        let mut config = Config { harden: Some(harden), ..quick(Settings::default()) };
        config.autoencoder.epochs = 50;
        let model = Model::new(&train(&history, &config).unwrap().file).unwrap();
        let metrics = Metrics::measure(&attacked, &scoring::judge(&model, &attacked).unwrap());
        assert!(metrics.caught() > 0 && metrics.false_alarms.len() <= 2, "{harden:?}: {metrics:?}");
    }
}

#[test]
fn a_history_too_short_for_the_budget_or_the_calendar_says_so() {
    let data = plant::simulate(1, 4, false).training_set();
    let summary = |settings| train(&data, &quick(settings)).unwrap().summary.join("\n");
    let doubtful = summary(Settings { calendar: true, ..Settings::default() });
    assert!(doubtful.contains("budget of 4/year, which takes 91 days") && doubtful.contains("a year of history"));
    let enough = summary(Settings { false_alarms: "1/day".parse().unwrap(), ..Settings::default() });
    assert!(!enough.contains("too short") && !enough.contains("calendar"), "{enough}");
}

#[test]
fn a_run_that_stalls_without_learning_is_refused() {
    let config = quick(Settings { learning_rate: 1e-9, patience: 2, ..Settings::default() });
    let error = train(&plant::simulate(1, 4, false).training_set(), &config).unwrap_err();
    assert!(error.to_string().contains("stalled"), "{error}");
}

#[test]
fn rounding_a_steady_signal_to_two_decimals_is_a_small_change() {
    let scaled = scaling(&[2.976, 0.0, 2.981, 0.005], 2).apply(&[2.98, 0.005, 2.985, 0.0]);
    assert!((scaled[0] - scaled[2]).abs() < 0.1);
    assert!((scaled[1] - scaled[3]).abs() > 0.99, "a small signal keeps its whole range");
}

#[test]
fn calendar_terms_join_the_signals_once() {
    let (data, config) =
        (plant::simulate(1, 4, false).training_set(), quick(Settings { calendar: true, ..Settings::default() }));
    let file = train(&data, &config).unwrap().file;
    assert_eq!(file.manifest.signals[data.signals.len()..], calendar_signals());
    assert!(train(&with_calendar(&data), &config).unwrap().file.graph == file.graph);
}
