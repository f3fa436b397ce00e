//! Tabulates Levee's trials beside the paper's figures, and tests whether the training methods differ.

use serde::Serialize;

use super::protocol::{Protocol, Variant};
use super::spread::{Spread, chance_of_disjoint_ranges};
use super::trial::{AttackComparison, Trial};

/// With fewer seeds, ranges are too often disjoint by chance.
const MIN_SEEDS: u64 = 5;

#[derive(Debug, Serialize)]
pub struct Summary {
    pub seeds: u64,
    pub models: Vec<String>,
    pub verdict: String,
    pub sections: Vec<Section>,
    pub trials: Vec<Trial>,
}

#[derive(Debug, Serialize)]
pub struct Section {
    pub title: &'static str,
    /// The heading of the first column.
    pub heading: &'static str,
    pub rows: Vec<Row>,
    #[serde(skip)]
    pub decimals: usize,
    /// Whether its figures count towards the verdict.
    #[serde(skip)]
    is_compared: bool,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub name: String,
    /// One for each model.
    pub cells: Vec<Cell>,
}

#[derive(Debug, Serialize)]
pub struct Cell {
    pub ours: Option<Spread>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paper: Option<f64>,
}

impl Summary {
    /// `trials` holds each model's seeds in turn.
    pub fn new(protocol: &Protocol, trials: Vec<Trial>) -> Self {
        let sections = Tabulator { protocol, trials: &trials }.sections();
        let models: Vec<_> = protocol.models.iter().map(|model| model.name.clone()).collect();
        Self { seeds: protocol.seeds, verdict: verdict(&sections, &models, protocol.seeds), models, sections, trials }
    }
}

struct Tabulator<'a> {
    protocol: &'a Protocol,
    trials: &'a [Trial],
}

impl Tabulator<'_> {
    fn sections(&self) -> Vec<Section> {
        let section =
            |title, heading, decimals, is_compared, rows| Section { title, heading, rows, decimals, is_compared };
        let (features, signals) = (&self.protocol.features, &self.protocol.signals);
        let f1 = vec![
            self.published("best F1 on the other labelled set", |trial| Some(trial.f1), |model| Some(model.f1)),
            self.row("best F1 on the test set itself", |trial| Some(trial.f1_tuned_on_test)),
            self.row("false-alarm budget, no labels", |trial| Some(trial.f1_without_labels)),
        ];
        let hardness = rows_by_count(features, |at, count| {
            let normalised = |trial: &Trial| Some(trial.paper[at].hardness? / count as f64);
            self.published(count, normalised, |model| Some(model.hardness[at]))
        });
        let failed = rows_by_count(features, |at, count| {
            self.published(count, |trial| Some(100.0 * trial.paper[at].recall), |model| Some(model.failed_percent[at]))
        });
        let mut recall = vec![self.row(0, |trial| Some(trial.recall))];
        recall.extend(rows_by_count(signals, |at, count| self.row(count, |trial| Some(trial.default[at].recall))));
        let median_hardness =
            rows_by_count(signals, |at, count| self.row(count, |trial| trial.default[at].median_hardness));
        let compare = |name, figure: fn(&AttackComparison) -> f64| self.row(name, |trial| Some(figure(&trial.duel)));
        let comparison = vec![
            compare("share of detected rows that the paper's hides", |both| both.paper_hides),
            compare("share that Levee's hides", |both| both.default_hides),
            compare("hardness for the paper's, where both hide", |both| both.paper_hardness),
            compare("hardness for Levee's, where both hide", |both| both.default_hardness),
            compare("share of those where Levee's change is smaller", |both| both.default_is_smaller),
        ];
        vec![
            section("F1 on the test set", "Threshold from", 3, true, f1),
            section("Table I: hardness of evasion, normalised", "Features", 4, true, hardness),
            section("Table I: failed attacks, % of attack rows", "Features", 1, true, failed),
            section("Recall under Levee's attack", "Signals", 3, true, recall),
            section("Hardness under Levee's attack, median and raw", "Signals", 3, true, median_hardness),
            section("Both attacks with every feature and no limits", "Figure", 3, false, comparison),
        ]
    }

    fn row(&self, name: impl ToString, ours: impl Fn(&Trial) -> Option<f64>) -> Row {
        self.published(name, ours, |_| None)
    }

    fn published(
        &self,
        name: impl ToString,
        ours: impl Fn(&Trial) -> Option<f64>,
        paper: impl Fn(&Variant) -> Option<f64>,
    ) -> Row {
        let by_model = self.protocol.models.iter().zip(self.trials.chunks(self.protocol.seeds as usize));
        let cells = by_model
            .map(|(model, trials)| Cell { ours: Spread::of(trials.iter().filter_map(&ours)), paper: paper(model) });
        Row { name: name.to_string(), cells: cells.collect() }
    }
}

fn rows_by_count(counts: &[usize], row: impl Fn(usize, usize) -> Row) -> Vec<Row> {
    counts.iter().enumerate().map(|(at, &count)| row(at, count)).collect()
}

/// For each hardened model, names the figures whose range over the seeds is disjoint from the first model's.
fn verdict(sections: &[Section], models: &[String], seeds: u64) -> String {
    if seeds < MIN_SEEDS {
        return format!(
            "It takes {MIN_SEEDS} seeds to tell the training methods from chance, and this run had {seeds}."
        );
    }
    let compared = sections.iter().filter(|section| section.is_compared);
    let rows: Vec<_> = compared.flat_map(|section| section.rows.iter().map(move |row| (section.title, row))).collect();
    let (baseline, figures) = (&models[0], rows.len());
    let by_chance = figures as f64 * chance_of_disjoint_ranges(seeds);
    let mut sentences = Vec::new();
    for (index, name) in models.iter().enumerate().skip(1) {
        let mut differences = Vec::new();
        for (title, row) in &rows {
            let Some((plain, hardened)) = row.cells[0].ours.zip(row.cells[index].ours) else { continue };
            if hardened.is_disjoint_from(&plain) {
                let direction = if hardened.mean > plain.mean { "higher" } else { "lower" };
                differences.push(format!("{title} ({}: {direction})", row.name));
            }
        }
        let (count, list) = (differences.len(), differences.join("; "));
        sentences.push(if count == 0 {
            format!(
                "The {name} model cannot be told from the {baseline} one: their seeds overlap on all {figures} figures."
            )
        } else {
            format!(
                "The {name} model lies beyond the {baseline} one's spread on {count} of {figures} figures, \
                 where chance would give {by_chance:.1}: {list}."
            )
        });
    }
    sentences.join(" ")
}
