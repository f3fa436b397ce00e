//! Finds the *key*: the columns that say which series a row belongs to.
//!
//! Each set of up to three candidate columns splits the sampled rows into series. The set is a key if a series rarely
//! repeats a time, the series alternate when rows are in time order, and each series has regular intervals.

use anyhow::{Result, bail};
use foldhash::{HashMap, HashSet};
use levee_shared::words::list;
use levee_shared::{Value, words};

use crate::head::SAMPLE_ROWS;
use crate::text::Block;
use crate::time::TimeColumn;

/// Key columns come before a table's other text columns, so the first few candidates are enough.
const MAX_CANDIDATES: usize = 8;
/// A key sample is extended until it has this many distinct times, or `MAX_ROWS` rows.
const MIN_TIMES: usize = 5;
const MAX_ROWS: usize = 50_000;
/// The share of rows that may repeat their key and time, as happens when summer time ends.
const MAX_DUPLICATES: f64 = 0.05;
/// The share of rows, in time order, whose key differs from the previous row's. A mode or batch changes far less often.
const MIN_CHANGES: f64 = 0.3;
/// The share of a series' intervals that must be within a tenth of the previous interval.
const MIN_REGULAR: f64 = 0.7;
/// With jitter or lost rows, intervals need only be within a factor of three, but a larger share must be, and the key
/// must change more often. Events at random times meet that factor in half of their intervals.
const MIN_SIMILAR: f64 = 0.85;
const MIN_LOOSE_CHANGES: f64 = 0.6;
/// A column of whole numbers is taken for an identifier only if its name has one of these endings.
const ID_ENDINGS: &[&str] = &["id", "no", "nr", "number", "unit", "device", "machine", "station", "site", "sensor"];

/// Some rows of a file: the time of each, and its cells in the columns that might be keys.
pub struct KeySample {
    time: TimeColumn,
    /// Each column, and whether it is a *likely* key: one that is accepted without asking the user for `--key`.
    candidates: Vec<(usize, bool)>,
    rows: Vec<(i64, Vec<String>)>,
}

/// Counts that describe the series into which one candidate key splits the rows.
#[derive(Default)]
struct KeyStats {
    keys: usize,
    rows_of_commonest: usize,
    /// Rows that repeat their key and time.
    duplicates: f64,
    /// Rows with another key than the row before.
    changes: f64,
    /// Intervals that follow another in their series, and those within a tenth or a factor of three of that one.
    intervals: f64,
    regular: f64,
    similar: f64,
}

impl KeySample {
    pub fn new(sample: &Block, time: TimeColumn, columns: &[usize], names: &[String]) -> Self {
        let cells = |column| (0..sample.rows()).map(move |row| sample.value(row, column));
        let mut times: Vec<_> = (0..sample.rows()).filter_map(|row| time.approximate(sample, row)).collect();
        times.sort_unstable();
        let is_uneven = even_share(&times) < MIN_REGULAR;
        times.dedup();
        let has_repeats = 4 * times.len() < 3 * sample.rows();
        let candidate = |&column: &usize| {
            let name = names[column].to_lowercase();
            let is_whole = || cells(column).all(|cell| matches!(cell, Some(Value::Number(it)) if it.fract() == 0.0));
            let is_id = ID_ENDINGS.iter().any(|ending| name.ends_with(ending)) && is_whole();
            let has_few_values = || {
                let values: HashSet<_> = (0..sample.rows()).map(|row| sample.display(row, column)).collect();
                3 * values.len() <= sample.rows() && !sample.has_empty_cell_in(column)
            };
            let is_likely = is_id || holds_names(sample, column);
            (is_likely || (has_repeats && is_whole()) || (is_uneven && has_few_values())).then_some((column, is_likely))
        };
        let mut candidates: Vec<_> = columns.iter().filter_map(candidate).collect();
        candidates.sort_by_key(|&(_, is_likely)| !is_likely);
        candidates.truncate(MAX_CANDIDATES);
        let mut key_sample = Self { time, candidates, rows: Vec::new() };
        key_sample.add(sample, 0..sample.rows());
        key_sample
    }

    /// Each likely key column that has its first value in most rows, as in a file sorted by key, with that value.
    pub fn unchanged(&self) -> Vec<(usize, String)> {
        let Some((_, first_cells)) = self.rows.first() else { return Vec::new() };
        let mut unchanged = Vec::new();
        for (rank, &(column, is_likely)) in self.candidates.iter().enumerate() {
            let count = self.rows.iter().filter(|(_, cells)| cells[rank] == first_cells[rank]).count();
            if is_likely && 2 * count > self.rows.len() {
                unchanged.push((column, first_cells[rank].clone()));
            }
        }
        unchanged
    }

    /// Whether the rows, though many, cover too few times to show the intervals of any series.
    pub fn needs_more_times(&self) -> bool {
        let has_likely_key = self.candidates.first().is_some_and(|&(_, is_likely)| is_likely);
        has_likely_key && (SAMPLE_ROWS / 2..MAX_ROWS).contains(&self.rows.len()) && self.times() < MIN_TIMES
    }

    fn times(&self) -> usize {
        self.rows.chunk_by(|a, b| a.0 == b.0).count()
    }

    pub fn add(&mut self, block: &Block, rows: impl Iterator<Item = usize>) {
        let cells = |row| self.candidates.iter().map(|&(column, _)| block.display(row, column).into_owned()).collect();
        let rows: Vec<_> = rows.filter_map(|row| Some((self.time.approximate(block, row)?, cells(row)))).collect();
        if !rows.is_empty() {
            self.rows.extend(rows);
            self.rows.sort_by_key(|(time, _)| *time);
        }
    }

    /// The smallest set of columns that tells the series apart, including `tag` if given. Empty if there is one series.
    /// With a single column of values, series need not be regular, since they may be exported on change.
    pub fn keys(&self, tag: Option<usize>, other_columns: usize, names: &[String]) -> Result<Vec<usize>> {
        let count = self.candidates.len();
        let mut sets: Vec<Vec<usize>> =
            (1_u32..1 << count).map(|bits| (0..count).filter(|rank| bits >> rank & 1 == 1).collect()).collect();
        let columns = |set: &[usize]| set.iter().map(|&rank| self.candidates[rank].0).collect::<Vec<_>>();
        sets.retain(|set| {
            set.len() <= 3 && set.len() < other_columns && tag.is_none_or(|tag| columns(set).contains(&tag))
        });
        let is_uncertain = |set: &[usize]| set.iter().any(|&rank| !self.candidates[rank].1);
        sets.sort_by_key(|set| (is_uncertain(set), set.len()));
        let mut fitting = sets.iter().filter(|set| self.is_key(set, tag.is_some() || other_columns == set.len() + 1));
        let Some(best) = fitting.next() else { return Ok(Vec::new()) };
        // Rows that each have a unique name are independent records, such as network flows, and not series.
        let is_row_id = |rank: usize| {
            self.candidates[rank].1
                && self.keyed(&[rank]).map(|(_, key)| key.concat()).collect::<HashSet<_>>().len() == self.rows.len()
        };
        if is_uncertain(best) && (0..count).any(is_row_id) {
            return Ok(Vec::new());
        }
        let rivals = fitting.filter(|other| is_uncertain(other) == is_uncertain(best) && other.len() == best.len());
        let rivals: Vec<_> = rivals.filter(|other| !self.split_alike(best, other)).collect();
        if is_uncertain(best) || !rivals.is_empty() {
            let spell = |set: &Vec<usize>| columns(set).iter().map(|&it| &*names[it]).collect::<Vec<_>>().join(",");
            bail!(
                "several rows have the same time, and seem to belong to different series; pass --key with the \
                 columns that name the series (candidates: {}), or --key none",
                list([best].into_iter().chain(rivals).map(spell))
            );
        }
        let mut keys = columns(best);
        keys.sort_unstable();
        Ok(keys)
    }

    fn keyed<'a>(&'a self, set: &'a [usize]) -> impl Iterator<Item = (i64, Vec<&'a str>)> {
        self.rows.iter().map(|(time, cells)| (*time, set.iter().map(|&rank| cells[rank].as_str()).collect()))
    }

    fn is_key(&self, set: &[usize], may_be_irregular: bool) -> bool {
        let KeyStats { keys, rows_of_commonest, duplicates, changes, intervals, regular, similar } =
            self.key_stats(set);
        let (rows, even) = (self.rows.len(), even_share(&Vec::from_iter(self.rows.iter().map(|row| row.0))));
        if keys < 2 || duplicates > MAX_DUPLICATES * rows as f64 {
            return false;
        }
        // Evenly spaced rows may be one series with a state that often changes.
        let (has_enough_rows, is_uneven) = (3 * keys <= rows, even < MIN_REGULAR);
        let is_regular = has_enough_rows && regular >= MIN_REGULAR * intervals && changes >= 3.0;
        if changes < MIN_CHANGES * rows as f64 {
            // The key rarely changes. Accept only a slower series, whose rows fall singly between the others.
            let others = (rows - rows_of_commonest) as f64;
            return is_regular && others >= 3.0 && changes >= 1.5 * others && regular > even.midpoint(1.0) * intervals;
        }
        let is_loosely_regular = similar >= MIN_SIMILAR * intervals && changes >= MIN_LOOSE_CHANGES * rows as f64;
        let is_likely = set.iter().all(|&rank| self.candidates[rank].1);
        is_regular
            || (may_be_irregular && 4 * self.times() < 3 * rows)
            || (has_enough_rows && is_uneven && (is_loosely_regular || (may_be_irregular && is_likely)))
    }

    fn key_stats(&self, set: &[usize]) -> KeyStats {
        let mut times_by_key: HashMap<Vec<&str>, Vec<i64>> = HashMap::default();
        let (mut stats, mut previous_key) = (KeyStats::default(), Vec::new());
        for (time, key) in self.keyed(set) {
            stats.changes += f64::from(key != previous_key);
            times_by_key.entry(key.clone()).or_default().push(time);
            previous_key = key;
        }
        for times in times_by_key.values() {
            stats.rows_of_commonest = stats.rows_of_commonest.max(times.len());
            stats.duplicates += times.windows(2).filter(|pair| pair[0] == pair[1]).count() as f64;
            for triple in times.windows(3) {
                let (before, interval) = (triple[1] - triple[0], triple[2] - triple[1]);
                stats.intervals += 1.0;
                stats.regular += f64::from((interval - before).abs() <= before / 10);
                stats.similar += f64::from(interval.max(before) / 3 <= interval.min(before));
            }
        }
        KeyStats { keys: times_by_key.len(), ..stats }
    }

    /// Whether both sets split the rows in the same way, as a machine's number and its name do.
    fn split_alike(&self, first: &[usize], second: &[usize]) -> bool {
        let count = |set: &[usize]| self.keyed(set).map(|(_, key)| key.join("\n")).collect::<HashSet<_>>().len();
        let both = count(&[first, second].concat());
        count(first) == both && count(second) == both
    }
}

/// The share of the steps between sorted times that are within a tenth of the step before.
fn even_share(times: &[i64]) -> f64 {
    let is_even = |[a, b, c]: &&[i64; 3]| ((c - b) - (b - a)).abs() <= (b - a) / 10;
    times.array_windows().filter(is_even).count() as f64 / times.len().saturating_sub(2).max(1) as f64
}

/// Whether every cell of the column is a word that stands for no value and no state.
pub fn holds_names(sample: &Block, column: usize) -> bool {
    let is_name = |text: &str| !text.is_empty() && !words::is_status(text) && words::digital_state(text).is_none();
    (0..sample.rows()).all(|row| is_name(sample.text(row, column)))
}
