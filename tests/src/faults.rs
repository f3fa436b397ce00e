//! Faults to put into a plant that has no labels.

use crate::Table;

const FAULT_FRAMES: usize = 30;

/// Up to 20 evenly spaced faults, each shifting the next analog signal by twice its usual range, up and down in turn.
pub fn with_faults(mut table: Table, history: &Table) -> Table {
    let usual_range = |name: &String| {
        let mut values: Vec<_> = history.numbers(name).into_iter().filter(|value| !value.is_nan()).collect();
        values.sort_by(f64::total_cmp);
        let range = values.get(values.len() * 99 / 100)? - values[values.len() / 100];
        values.dedup();
        (values.len() > 20 && range > 0.0).then(|| (name.clone(), range))
    };
    let signals: Vec<_> = history.names.iter().filter_map(usual_range).collect();
    let faults = (table.row_count() / 200).min(20);
    table.add("label", |_| 0.0);
    for fault in 1..=faults {
        let start = fault * table.row_count() / (faults + 1);
        let rows = start..start + FAULT_FRAMES;
        let is_present =
            |(name, _): &&(String, f64)| !table.numbers(name)[rows.clone()].iter().any(|value| value.is_nan());
        if let Some((name, range)) = signals.iter().cycle().skip(fault).take(signals.len()).find(is_present) {
            table.change(name, rows.clone(), |_, value| value + [2.0, -2.0][fault % 2] * range);
            table.change("label", rows, |_, _| 1.0);
        }
    }
    table
}
