//! The reproduction as a page, and as text.

use levee_shared::Time;
use maud::{Markup, html};

use super::spread::Spread;
use super::summary::{Cell, Section, Summary};
use super::trial::{FirstSeedDetail, Trial};
use crate::attack::rows::Method;
use crate::report::{Axis, Line, LineChart, Table};

pub const TITLE: &str = "Hardening an autoencoder on BATADAL";

pub fn body(summary: &Summary) -> Markup {
    html! {
        p {
            "After Flatscher, Stojanović and Özdenizci, “Enhancing Adversarial Robustness of Anomaly Detection-Based "
            "IDS in OT Environments”. Data: Taormina et al., batadal.net, CC BY 4.0. " (legend(summary))
        }
        h2 { "Do the methods differ?" }
        p { (summary.verdict) }
        @for (title, table) in tables(summary) { h2 { (title) } (table) }
        h2 { "Figure 1: the test set before and after the paper's attack" }
        @if let Some((trial, detail)) = details(summary).next() {
            (chart(trial, detail, &[("as recorded", &detail.errors[..]), ("attacked", &detail.attacked_errors[..])]))
        }
        h2 { "Figure 2: the models on the unperturbed test set" }
        @for (trial, detail) in details(summary) { (chart(trial, detail, &[("as recorded", &detail.errors[..])])) }
    }
}

pub fn text(summary: &Summary) -> String {
    let tables: Vec<_> = tables(summary).map(|(title, table)| format!("{title}\n{table}")).collect();
    format!("{}\n\n{}\n{}\n", legend(summary), tables.join("\n"), summary.verdict)
}

fn legend(summary: &Summary) -> String {
    format!("Each of our figures is the mean, least and most over the seeds ({}).", summary.seeds)
}

fn details(summary: &Summary) -> impl Iterator<Item = (&Trial, &FirstSeedDetail)> {
    summary.trials.iter().filter_map(|trial| Some((trial, trial.detail.as_ref()?)))
}

fn tables(summary: &Summary) -> impl Iterator<Item = (&'static str, Table)> {
    let sections = summary.sections.iter().map(|section| (section.title, table(section, &summary.models)));
    sections.chain([("Rows hidden by each method within the plant's limits, first seed", methods(summary))])
}

fn table(section: &Section, models: &[String]) -> Table {
    let has_paper = section.rows.iter().flat_map(|row| &row.cells).any(|cell| cell.paper.is_some());
    let pair = |ours: String, paper: String| [ours].into_iter().chain(has_paper.then_some(paper));
    let headings = models.iter().flat_map(|model| pair(model.clone(), "paper".into()));
    let mut table = Table::new([section.heading.to_owned()].into_iter().chain(headings));
    let decimals = section.decimals;
    let spread = |Spread { mean, least, most }| {
        let range = if least < most { format!(" ({least:.decimals$} to {most:.decimals$})") } else { String::new() };
        format!("{mean:.decimals$}{range}")
    };
    let published = |figure: f64| if figure < 1e-6 { format!("{figure:.1e}") } else { format!("{figure:.decimals$}") };
    for row in &section.rows {
        let cell = |cell: &Cell| {
            pair(cell.ours.map_or("none hidden".into(), spread), cell.paper.map(published).unwrap_or_default())
        };
        table.row([row.name.clone()].into_iter().chain(row.cells.iter().flat_map(cell)));
    }
    table
}

fn methods(summary: &Summary) -> Table {
    let counts =
        summary.trials.iter().take(1).flat_map(|trial| &trial.default).map(|level| format!("k = {}", level.signals));
    let mut table = Table::new(["Model", "Method", "Detected"].map(String::from).into_iter().chain(counts));
    for (trial, detail) in details(summary) {
        let methods = detail.methods.iter().map(|(method, levels)| (*method, levels));
        for (method, levels) in methods.chain([(Method::Default, &trial.default)]) {
            let numbers =
                levels.iter().take(1).map(|level| level.detected).chain(levels.iter().map(|level| level.hidden));
            table.row([trial.model.clone(), method.name()].into_iter().chain(numbers.map(|number| number.to_string())));
        }
    }
    table
}

fn chart(trial: &Trial, detail: &FirstSeedDetail, series: &[(&str, &[Option<f32>])]) -> LineChart {
    let seconds = |time: &Time| time.micros() as f64 / 1e6;
    let line = |&(name, errors): &(&str, &[Option<f32>])| {
        let errors = errors.iter().map(|error| error.map_or(f64::NAN, f64::from));
        Line::new(name, detail.times.iter().map(seconds).zip(errors))
    };
    LineChart {
        title: format!("The {} model, seed {}", trial.model, trial.seed),
        x: Axis::time(),
        y: Axis::log("Reconstruction error"),
        lines: series.iter().map(line).collect(),
        attacks: detail.attacks.iter().map(|(first, last)| (seconds(first), seconds(last))).collect(),
        threshold: Some(detail.threshold.into()),
        ..LineChart::default()
    }
}
