//! The trials side by side: ours beside the paper's, and whether the training methods can be told apart.

use serde::Serialize;

use super::protocol::{Protocol, Variant};
use super::spread::{Spread, chance_of_lying_apart};
use super::trial::{Duel, Trial};

/// With fewer, too many figures lie apart by chance for that to mean anything.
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
    /// What its rows are.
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
        let sections = Sheet { protocol, trials: &trials }.sections();
        let models: Vec<_> = protocol.models.iter().map(|model| model.name.clone()).collect();
        Self { seeds: protocol.seeds, verdict: verdict(&sections, &models, protocol.seeds), models, sections, trials }
    }
}

struct Sheet<'a> {
    protocol: &'a Protocol,
    trials: &'a [Trial],
}

impl Sheet<'_> {
    fn sections(&self) -> Vec<Section> {
        let section =
            |title, heading, decimals, is_compared, rows| Section { title, heading, rows, decimals, is_compared };
        let (features, signals) = (&self.protocol.features, &self.protocol.signals);
        let f1 = vec![
            self.published("best F1 on the other labelled set", |trial| Some(trial.f1), |model| Some(model.f1)),
            self.row("best F1 on the test set itself", |trial| Some(trial.f1_tuned_on_test)),
            self.row("false-alarm budget, no labels", |trial| Some(trial.f1_without_labels)),
        ];
        let hardness = each(features, |at, count| {
            self.published(
                count,
                |trial| Some(trial.paper[at].hardness? / count as f64),
                |model| Some(model.hardness[at]),
            )
        });
        let failed = each(features, |at, count| {
            self.published(count, |trial| Some(100.0 * trial.paper[at].recall), |model| Some(model.failed_percent[at]))
        });
        let mut recall = vec![self.row(0, |trial| Some(trial.recall))];
        recall.extend(each(signals, |at, count| self.row(count, |trial| Some(trial.default[at].recall))));
        let least = each(signals, |at, count| self.row(count, |trial| trial.default[at].median_hardness));
        let duel = |name, figure: fn(&Duel) -> f64| self.row(name, |trial| Some(figure(&trial.duel)));
        let duel = vec![
            duel("share of detected rows that the paper's hides", |duel| duel.paper_hides),
            duel("share that Levee's hides", |duel| duel.default_hides),
            duel("hardness for the paper's, where both hide", |duel| duel.paper_hardness),
            duel("hardness for Levee's, where both hide", |duel| duel.default_hardness),
            duel("share of those where Levee's change is smaller", |duel| duel.default_is_smaller),
        ];
        vec![
            section("F1 on the test set", "Threshold from", 3, true, f1),
            section("Table I: hardness of evasion, normalised", "Features", 4, true, hardness),
            section("Table I: failed attacks, % of attack rows", "Features", 1, true, failed),
            section("Recall under Levee's attack", "Signals", 3, true, recall),
            section("Hardness under Levee's attack, median and raw", "Signals", 3, true, least),
            section("Both attacks with every feature and no limits", "Figure", 3, false, duel),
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

fn each(counts: &[usize], row: impl Fn(usize, usize) -> Row) -> Vec<Row> {
    counts.iter().enumerate().map(|(at, &count)| row(at, count)).collect()
}

/// Says of each hardened model on which figures all of its seeds lie beyond all of the first model's.
fn verdict(sections: &[Section], models: &[String], seeds: u64) -> String {
    if seeds < MIN_SEEDS {
        return format!(
            "It takes {MIN_SEEDS} seeds to tell the training methods from chance, and this run had {seeds}."
        );
    }
    let compared = || {
        sections
            .iter()
            .filter(|section| section.is_compared)
            .flat_map(|section| section.rows.iter().map(move |row| (section, row)))
    };
    let figures = compared().count();
    let sentences = models.iter().enumerate().skip(1).map(|(index, name)| {
        let difference = |(section, row): (&Section, &Row)| {
            let (plain, hardened) = (row.cells[0].ours?, row.cells[index].ours?);
            let way = if hardened.mean > plain.mean { "higher" } else { "lower" };
            hardened.is_apart_from(&plain).then(|| format!("{} ({}: {way})", section.title, row.name))
        };
        match &compared().filter_map(difference).collect::<Vec<_>>()[..] {
            [] => format!("The {name} model cannot be told from the {} one: their seeds overlap on all {figures} figures.", models[0]),
            apart => format!(
                "The {name} model lies beyond the {} one's spread on {} of {figures} figures, where chance would give {:.1}: {}.",
                models[0],
                apart.len(),
                figures as f64 * chance_of_lying_apart(seeds),
                apart.join("; ")
            ),
        }
    });
    sentences.collect::<Vec<_>>().join(" ")
}
