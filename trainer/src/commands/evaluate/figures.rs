//! An evaluation's figures, as tables and as JSON.

use levee_history::counted;
use levee_onnx::Model;
use serde_json::{Map, Value, json};

use super::Evaluation;
use crate::metrics::{Episode, Metrics, share};
use crate::report::Table;

struct Figure {
    key: &'static str,
    name: &'static str,
    /// Null where the figure is undefined, such as recall on data without attacks.
    value: Value,
}

fn figures(evaluation: &Evaluation, metrics: &Metrics) -> Vec<Figure> {
    let counts = &metrics.counts;
    let (attacks, normals, sequential) = (counts.attacks() > 0, counts.normals() > 0, evaluation.is_sequential());
    let (episodes, both, running) = (sequential && attacks, attacks && normals, sequential && normals);
    let per_day = evaluation.period().map(|period| metrics.false_alarms_per_day(period));
    let figures = [
        ("precision", "Precision", attacks, json!(counts.precision())),
        ("recall", "Recall", attacks, json!(counts.recall())),
        ("f1", "F1", attacks, json!(counts.f1())),
        ("accuracy", "Accuracy", !sequential && (attacks || normals), json!(counts.accuracy())),
        ("macro_f1", "Macro F1", !sequential && both, json!(counts.macro_f1())),
        ("s", "BATADAL S", sequential && both, json!(metrics.s())),
        ("strict_s", "Strict S", sequential && both, json!(metrics.strict_s())),
        ("etap", "eTaPR precision", episodes, json!(metrics.etapr.precision)),
        ("etar", "eTaPR recall", episodes, json!(metrics.etapr.recall)),
        ("etapr", "eTaPR F1", episodes, json!(metrics.etapr.f1)),
        ("attacks_caught", "Attacks caught", episodes, json!(metrics.caught())),
        ("alarms_each", "Alarms for each", episodes, json!(metrics.alarms_per_attack())),
        ("in_alarm", "Normal time in alarm", running, json!(counts.false_positive_rate())),
        ("false_positive_rate", "False positive rate", normals, json!(counts.false_positive_rate())),
        ("false_alarms", "False alarms", running, json!(metrics.false_alarms.len())),
        ("false_alarms_per_day", "False alarms a day", running, json!(per_day)),
        ("alarms", "Alarms", sequential, json!(metrics.alarms)),
        ("advisories", "Advisories", sequential, json!(metrics.advisories)),
        ("alarm_share", "Share in alarm", true, json!(share(metrics.alarmed, evaluation.frames.len()))),
    ];
    let figure = |(key, name, applies, value)| Figure { key, name, value: if applies { value } else { Value::Null } };
    figures.map(figure).into()
}

impl Figure {
    fn text(&self) -> String {
        match self.value.as_f64() {
            Some(number) if self.value.is_f64() => format!("{number:.3}"),
            Some(count) => count.to_string(),
            None => String::new(),
        }
    }
}

/// The figures that go at the top of a report.
pub fn headlines(evaluation: &Evaluation) -> Vec<(&'static str, String)> {
    let keys = ["precision", "recall", "f1", "macro_f1", "s", "attacks_caught", "false_alarms"];
    let shown = figures(evaluation, &evaluation.metrics).into_iter();
    let text = |figure: &Figure| match figure.key {
        "attacks_caught" => format!("{} of {}", figure.value, evaluation.episodes().len()),
        _ => figure.text(),
    };
    let shown = shown.filter(|figure| keys.contains(&figure.key) && !figure.value.is_null());
    shown.map(|figure| (figure.name, text(&figure))).collect()
}

/// A column for each model, and one for a detector that always alarms.
pub fn scores(evaluation: &Evaluation, against: Option<&Evaluation>) -> Table {
    let models = || [evaluation].into_iter().chain(against);
    let mut columns: Vec<_> = models().map(|model| figures(model, &model.metrics)).collect();
    columns.push(figures(evaluation, &Metrics::always_alarm(&evaluation.frames)));
    let mut table = Table::new([""].into_iter().chain(models().map(|model| &*model.name)).chain(["Always alarm"]));
    // For timed frames, the false positive rate is already shown as "Normal time in alarm".
    let is_shown = |figure: &Figure| {
        !(figure.value.is_null() || evaluation.is_sequential() && figure.key == "false_positive_rate")
    };
    for (row, figure) in columns[0].iter().enumerate().filter(|(_, figure)| is_shown(figure)) {
        table.row([figure.name.to_owned()].into_iter().chain(columns.iter().map(|column| column[row].text())));
    }
    table
}

pub fn attacks(evaluation: &Evaluation) -> Table {
    let mut table = Table::new(["Attack", "Start", "Length", "Delay", "In alarm", "First suspects"]);
    for (number, episode) in (1..).zip(evaluation.episodes()) {
        let delay = match episode.delay {
            None => "missed".into(),
            Some(_) => episode.strict_delay.map_or("already open".into(), |delay| evaluation.length(delay)),
        };
        table.row([
            format!("{number}"),
            evaluation.when(episode.frames.start),
            evaluation.length(episode.frames.len()),
            delay,
            format!("{:.0}%", 100.0 * share(episode.alarmed, episode.frames.len())),
            evaluation.first_suspects(episode).join(", "),
        ]);
    }
    table
}

/// Describes the data behind the figures, in a sentence or two.
pub fn data_summary(evaluation: &Evaluation) -> String {
    let Metrics { counts, unlabelled, unjudged, .. } = &evaluation.metrics;
    let all = counted(evaluation.frames.len(), if evaluation.is_sequential() { "frame" } else { "row" });
    let mut text = format!("{all}, {} of them labelled as under attack.", counts.attacks());
    if evaluation.is_assumed_normal {
        text += " Data without labels is taken as normal, so its false alarms are upper bounds.";
    }
    if *unlabelled > 0 {
        text += &format!(" Without a known label, and counted neither way: {unlabelled}.");
    }
    if *unjudged > 0 {
        text += &format!(" {unjudged} could not be judged: those in attacks count as missed, and none as normal.");
    }
    text
}

pub fn json(evaluation: &Evaluation, against: Option<&Evaluation>) -> Value {
    let entries = |metrics| -> Map<_, _> {
        figures(evaluation, metrics).into_iter().map(|figure| (figure.key.to_owned(), figure.value)).collect()
    };
    let (metrics, always) = (&evaluation.metrics, Metrics::always_alarm(&evaluation.frames));
    let attacks: Vec<_> = evaluation.episodes().iter().map(|episode| attack_json(evaluation, episode)).collect();
    let mut all = Value::Object(entries(metrics));
    all["model"] = json!(evaluation.model.as_ref().map(Model::id));
    all["frames"] = json!(evaluation.frames.len());
    all["unlabelled"] = json!(metrics.unlabelled);
    all["unjudged"] = json!(metrics.unjudged);
    all["counts"] = json!(metrics.counts);
    all["attacks"] = json!(attacks);
    all["always_alarm"] = Value::Object(entries(&always));
    if let Some(old) = against {
        all["against"] = json(old, None);
    }
    all
}

fn attack_json(evaluation: &Evaluation, episode: &Episode) -> Value {
    json!({
        "start": evaluation.when(episode.frames.start),
        "end": evaluation.when(episode.frames.end - 1),
        "frames": episode.frames.len(),
        "alarms": episode.raised,
        "frames_in_alarm": episode.alarmed,
        "delay_frames": episode.delay,
        "delay_seconds": episode.delay.and_then(|delay| evaluation.seconds(delay)),
        "strict_delay_frames": episode.strict_delay,
        "suspects": evaluation.first_suspects(episode),
    })
}
