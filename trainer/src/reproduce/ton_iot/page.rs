//! The reproduction's tables and figures.

use maud::{Markup, Render, html};

use super::cases::{self, Cases};
use super::evasion::Curve;
use super::trial::Scores;
use super::{MODELS, Results, poisoning, protocols};
use crate::models::Hardening;
use crate::report::{self, Axis, BarChart, Bars, Line, LineChart, Size, Table};

pub const TITLE: &str = "Defending the Defender, reproduced on ToN_IoT";
const SCORES: [&str; 4] = ["accuracy", "precision", "recall", "F1"];

pub struct Section {
    pub title: &'static str,
    note: &'static str,
    pub table: Table,
    charts: Vec<Markup>,
}

/// A section for each study that ran.
pub fn sections(results: &Results) -> Vec<Section> {
    let mut sections: Vec<_> = results.cases.iter().flat_map(|cases| [table_3(cases), figure_6(cases)]).collect();
    sections.extend([sound_protocols(&results.protocols), evasion(&results.evasion), poisoning(&results.poisoning)]);
    sections.retain(|section| !section.table.rows.is_empty());
    sections
}

pub fn body(results: &Results, sections: &[Section]) -> Markup {
    let measured_on = if results.validation { "validation rows" } else { "test rows" };
    html! {
        (report::headlines(&[
            ("rows in the file", results.rows.to_string()),
            ("measured on", measured_on.into()),
            ("whole run", seconds(results.seconds)),
        ]))
        @for section in sections {
            h2 { (section.title) }
            p { (section.note) }
            (section.table)
            div.charts { @for chart in &section.charts { (chart) } }
        }
    }
}

fn table_3(cases: &Cases) -> Section {
    let mut table = Table::new([&["case", "model"][..], &SCORES, &["training", "testing"]].concat());
    for outcome in &cases.outcomes {
        let case = outcome.case.describe().to_owned();
        for (ours, paper) in outcome.ours.iter().zip(outcome.paper) {
            let scores = ours.scores.percentages().into_iter().zip(paper.percentages);
            let times =
                [(ours.training_seconds, paper.training_seconds), (ours.testing_seconds, paper.testing_seconds)];
            let cells = (scores.map(|(ours, paper)| format!("{ours:.2} ({paper})")))
                .chain(times.map(|(ours, paper)| format!("{} ({paper} s)", seconds(ours))));
            table.row([case.clone(), ours.model.name().into()].into_iter().chain(cells));
        }
        let majority = outcome.majority.percentages().map(|score| format!("{score:.2}"));
        table.row([case, "majority class".into()].into_iter().chain(majority));
    }
    let figures_8 = (0..MODELS.len()).map(|model| figure_8(cases, model));
    Section {
        title: "Table 3: ours (the paper's), in per cent",
        note: "Addresses and ports are inputs and rows are split at random, as in the paper. Its text tests case 2 on \
               generated rows alone, and its table on original rows too. It ran on the 461,043-row release, and its LSTM on a \
               GPU. Its case 3, 65 / 42 / 65 / 51, is what always answering \"normal\" scores on that release.",
        table,
        charts: cases.outcomes.iter().map(figure_7).chain(figures_8).collect(),
    }
}

fn figure_6(cases: &Cases) -> Section {
    let sets = &cases.data_sets;
    let mut table = Table::new(["data set", "normal", "attacks"]);
    sets.iter().for_each(|set| table.row([set.name.into(), set.normal.to_string(), set.attacks.to_string()]));
    let series = vec![
        Bars::new("normal", sets.iter().map(|set| set.normal as f64)),
        Bars::new("attacks", sets.iter().map(|set| set.attacks as f64)),
    ];
    Section {
        title: "Figure 6: the three data sets",
        note: "The GAN learns from the training rows only. A generated row is an attack if its last output is above a half.",
        table,
        charts: vec![bars("Figure 6".into(), "rows", sets.iter().map(|set| set.name), series)],
    }
}

fn figure_7(outcome: &cases::CaseResult) -> Markup {
    let series = outcome.ours.iter().zip(outcome.paper).flat_map(|(ours, paper)| {
        let name = ours.model.name();
        [Bars::new(name, ours.scores.percentages()), Bars::new(format!("{name}, paper"), paper.percentages)]
    });
    bars(format!("Figure 7, case {}", outcome.case.describe()), "per cent", SCORES.into_iter(), series.collect())
}

fn figure_8(cases: &Cases, model: usize) -> Markup {
    let outcomes = &cases.outcomes;
    let series = vec![
        Bars::new("ours", outcomes.iter().map(|outcome| outcome.ours[model].scores.percentages()[0])),
        Bars::new("paper", outcomes.iter().map(|outcome| outcome.paper[model].percentages[0])),
        Bars::new("majority class", outcomes.iter().map(|outcome| outcome.majority.percentages()[0])),
    ];
    let groups = outcomes.iter().map(|outcome| outcome.case.number());
    bars(format!("Figure 8, {} by case", MODELS[model].name()), "accuracy, per cent", groups, series)
}

fn sound_protocols(outcomes: &[protocols::ProtocolResult]) -> Section {
    let headings =
        ["protocol", "model", "columns", "test rows", "accuracy", "macro F1", "recall", "false positive rate"];
    let mut table = Table::new(headings);
    for outcome in outcomes {
        let trials = outcome.trials.iter().map(|trial| (trial.model.name(), &trial.scores));
        for (model, scores) in trials.chain([("majority class", &outcome.majority)]) {
            let names = [outcome.protocol.describe(), model].map(String::from);
            let sizes = [outcome.columns, outcome.test_rows].map(|size| size.to_string());
            let Scores { accuracy, macro_f1, counts, .. } = *scores;
            let figures = [accuracy, macro_f1, counts.recall(), counts.false_positive_rate()].map(fraction);
            table.row(names.into_iter().chain(sizes).chain(figures));
        }
    }
    Section {
        title: "Sound protocols",
        note: "None has addresses, ports or repeated rows. Split by host pair, no two hosts that talk in the test rows do so \
               in training. Connection fields are those of Zeek's conn.log, which is all that a live record holds.",
        table,
        charts: Vec::new(),
    }
}

fn evasion(curves: &[Curve]) -> Section {
    let name = |curve: &Curve| {
        format!("{}{}", curve.clean.model.name(), if curve.hardening == Hardening::None { "" } else { ", hardened" })
    };
    let budgets =
        curves.iter().take(1).flat_map(|curve| &curve.points).map(|point| format!("recall at {}x", point.budget));
    let mut table = Table::new(["protocol", "model", "clean accuracy"].map(String::from).into_iter().chain(budgets));
    for curve in curves {
        let about = [curve.protocol.describe().into(), name(curve), fraction(curve.clean.scores.accuracy)];
        table.row(about.into_iter().chain(curve.points.iter().map(|point| format!("{:.3}", point.recall))));
    }
    let line = |curve: &Curve| {
        let line = Line::new(name(curve), curve.points.iter().map(|point| (point.budget.into(), point.recall)));
        if curve.hardening == Hardening::None { line.dashed() } else { line }
    };
    let chart = |curves: &[Curve]| LineChart {
        title: format!("Recall against budget: {}", curves[0].protocol.describe()),
        size: Size::Half,
        x: Axis::new("multiple of the budget"),
        y: Axis::new("recall"),
        lines: curves.iter().map(line).collect(),
        ..LineChart::default()
    };
    Section {
        title: "Evasion with valid flows",
        note: "By default the attacker may add 100% or 1,000 bytes, 10 packets and 10 s, whichever is more, and cannot \
               change the victim's side. Each model is attacked afresh, and a row is missed if any method hides it.",
        table,
        charts: curves.chunk_by(|a, b| a.protocol == b.protocol).map(|curves| chart(curves).render()).collect(),
    }
}

fn poisoning(outcomes: &[poisoning::PoisoningResult]) -> Section {
    let mut table = Table::new(["poison", "accuracy", "defended", "spoiled rows", "suspects", "rightly suspected"]);
    for outcome in outcomes {
        let name = outcome.poison.map_or("none", |poison| poison.method.describe());
        let scores = [name.into(), fraction(outcome.undefended.accuracy), fraction(outcome.defended.accuracy)];
        let counts = [outcome.spoiled, outcome.suspects, outcome.found].map(|rows| rows.to_string());
        table.row(scores.into_iter().chain(counts));
    }
    Section {
        title: "Poisoning the forest",
        note: "Without identifiers and deduplicated. The defence leaves out training rows whose labels similar rows contradict.",
        table,
        charts: Vec::new(),
    }
}

fn bars<'a>(title: String, unit: &str, groups: impl Iterator<Item = &'a str>, series: Vec<Bars>) -> Markup {
    let groups = groups.map(String::from).collect();
    BarChart { title, size: Size::Half, y: Axis::new(unit), groups, series, ..BarChart::default() }.render()
}

fn fraction(value: f64) -> String {
    format!("{value:.4}")
}

fn seconds(value: f64) -> String {
    format!("{value:.2} s")
}
