//! The page of `levee attack --report`.

use std::path::Path;

use anyhow::Result;
use maud::html;

use super::findings::{Findings, GROUPS_TITLE, Level, RAMPS_TITLE};
use crate::report::{self, Axis, Line, LineChart, Size};

pub fn write(path: &Path, findings: &Findings) -> Result<()> {
    let recalls = findings.curves().flat_map(|(_, levels)| levels).map(|level| level.recall);
    let headlines = [
        ("Model", findings.model.clone()),
        ("Method", findings.method.name()),
        ("Attack rows", findings.attack_rows.to_string()),
        ("Recall with no attacker", format!("{:.3}", findings.clean_recall)),
        ("Normal time in alarm", format!("{:.1}%", 100.0 * findings.in_alarm)),
        ("Worst case", format!("{:.3}", recalls.fold(findings.clean_recall, f64::min))),
    ];
    let recall = chart(findings, "Recall", (findings.clean_recall, 1.0), |level| level.recall);
    let caught = findings.clean_attacks_caught.zip(findings.attacks).map(|(caught, attacks)| {
        let figure = |level: &Level| level.attacks_caught.unwrap_or(0) as f64;
        chart(findings, "Attacks caught", (caught as f64, attacks as f64), figure)
    });
    let body = html! {
        (report::headlines(&headlines))
        p { "Each figure comes from scoring the concealed data with the model file. A better attack could lower it." }
        @if let Some(reach) = findings.describe_reach() { p { (reach) } }
        div.charts { (recall) @if let Some(caught) = caught { (caught) } }
        @for (title, levels) in findings.curves() { h2 { (title) } (findings.table(levels)) }
        @if !findings.groups.is_empty() { h2 { (GROUPS_TITLE) } (findings.table(&findings.groups)) }
        @if let Some(takeovers) = findings.takeovers() { h2 { "Each attack" } (takeovers) }
        @if let Some(ramps) = findings.ramps() { h2 { (RAMPS_TITLE) } (ramps) }
    };
    report::write(path, "Recall under attack", body)
}

/// Plots `figure` against the attacker's strength. `clean` is its value with no attacker; the y axis ends at `most`.
fn chart(findings: &Findings, name: &str, (clean, most): (f64, f64), figure: impl Fn(&Level) -> f64) -> LineChart {
    let by_budget = findings.each_row.windows(2).any(|pair| pair[0].budget != pair[1].budget);
    let strength = |level: &Level| level.budget.filter(|_| by_budget).map_or(level.signals as f64, f64::from);
    let line = |(title, levels): (&str, &[Level])| {
        Line::new(title, [(0.0, clean)].into_iter().chain(levels.iter().map(|level| (strength(level), figure(level)))))
    };
    LineChart {
        title: name.into(),
        size: Size::Half,
        x: Axis::new(if by_budget { "Attacker's budget" } else { "Signals controlled" }),
        y: Axis::new(name).between(0.0, most),
        lines: findings.curves().map(line).collect(),
        ..LineChart::default()
    }
}
