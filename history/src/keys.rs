//! Finds the columns that say which series a row belongs to, by how they interleave with the time.

use anyhow::{Result, bail};
use foldhash::{HashMap, HashSet};
use levee_shared::words::list;
use levee_shared::{Value, words};

use crate::head::SAMPLE_ROWS;
use crate::text::Block;
use crate::time::TimeColumn;

/// Keys come before a table's many other columns of text.
const MAX_CANDIDATES: usize = 8;
/// An excerpt grows until it has this many times, or rows.
const MIN_TIMES: usize = 5;
const MAX_ROWS: usize = 50_000;
/// Of the rows: how many may repeat their key and time, as the hour that autumn repeats does.
const MAX_CLASHES: f64 = 0.05;
/// Of the rows in order of time: how many have another key than the one before. A mode or a batch changes far less.
const MIN_TURNS: f64 = 0.3;
/// Of a key's waits: how many are within a tenth of the one before.
const MIN_REGULAR: f64 = 0.7;
/// With jitter or lost rows, waits only have to be within a factor of three, but then more of them, and the keys have
/// to take turns more often. Events at random times meet that factor in half of their waits.
const MIN_SIMILAR: f64 = 0.85;
const MIN_LOOSE_TURNS: f64 = 0.6;
/// Whole numbers are measurements, unless their name ends so.
const ID_ENDINGS: &[&str] = &["id", "no", "nr", "number", "unit", "device", "machine", "station", "site", "sensor"];

/// Some rows of a file: the time of each, and its cells in the columns that might be keys.
pub struct Excerpt {
    time: TimeColumn,
    /// Each with whether it may be taken as a key without asking.
    candidates: Vec<(usize, bool)>,
    rows: Vec<(i64, Vec<String>)>,
}

/// How the rows of an excerpt fall into series under one choice of key.
#[derive(Default)]
struct Rhythm {
    keys: usize,
    rows_of_commonest: usize,
    /// Rows that repeat their key and time.
    clashes: f64,
    /// Rows with another key than the row before.
    turns: f64,
    /// Waits between the rows of one key, and those within a tenth or a factor of three of the wait before.
    waits: f64,
    regular: f64,
    similar: f64,
}

impl Excerpt {
    pub fn new(sample: &Block, time: TimeColumn, columns: &[usize], names: &[String]) -> Self {
        let cells = |column| (0..sample.rows()).map(move |row| sample.value(row, column));
        let mut times: Vec<_> = (0..sample.rows()).filter_map(|row| time.roughly(sample, row)).collect();
        times.sort_unstable();
        let is_uneven = even_share(&times) < MIN_REGULAR;
        times.dedup();
        let has_repeats = 4 * times.len() < 3 * sample.rows();
        let candidate = |&column: &usize| {
            let name = names[column].to_lowercase();
            let is_whole = || cells(column).all(|cell| matches!(cell, Some(Value::Number(it)) if it.fract() == 0.0));
            let is_id = ID_ENDINGS.iter().any(|ending| name.ends_with(ending)) && is_whole();
            let has_few_values = || {
                let values: HashSet<_> = (0..sample.rows()).map(|row| sample.spelling(row, column)).collect();
                3 * values.len() <= sample.rows() && !sample.has_empty_cell_in(column)
            };
            let is_sure = is_id || holds_names(sample, column);
            (is_sure || (has_repeats && is_whole()) || (is_uneven && has_few_values())).then_some((column, is_sure))
        };
        let mut candidates: Vec<_> = columns.iter().filter_map(candidate).collect();
        candidates.sort_by_key(|&(_, is_sure)| !is_sure);
        candidates.truncate(MAX_CANDIDATES);
        let mut excerpt = Self { time, candidates, rows: Vec::new() };
        excerpt.add(sample, 0..sample.rows());
        excerpt
    }

    /// The likely keys that have had their first value in most rows so far, as in a file that is sorted by them.
    pub fn unchanged(&self) -> Vec<(usize, String)> {
        let unchanged = |(rank, &(column, is_sure)): (usize, &(usize, bool))| {
            let first = &self.rows.first()?.1[rank];
            let count = self.rows.iter().filter(|(_, cells)| cells[rank] == *first).count();
            (is_sure && 2 * count > self.rows.len()).then(|| (column, first.clone()))
        };
        self.candidates.iter().enumerate().filter_map(unchanged).collect()
    }

    /// Whether many rows have so few times that no series shows its rhythm yet.
    pub fn is_crowded(&self) -> bool {
        let has_likely_key = self.candidates.first().is_some_and(|&(_, is_sure)| is_sure);
        has_likely_key && (SAMPLE_ROWS / 2..MAX_ROWS).contains(&self.rows.len()) && self.times() < MIN_TIMES
    }

    fn times(&self) -> usize {
        self.rows.chunk_by(|a, b| a.0 == b.0).count()
    }

    pub fn add(&mut self, block: &Block, rows: impl Iterator<Item = usize>) {
        let cells = |row| self.candidates.iter().map(|&(column, _)| block.spelling(row, column).into_owned()).collect();
        let rows: Vec<_> = rows.filter_map(|row| Some((self.time.roughly(block, row)?, cells(row)))).collect();
        if !rows.is_empty() {
            self.rows.extend(rows);
            self.rows.sort_by_key(|(time, _)| *time);
        }
    }

    /// The fewest columns that tell the series apart, with `tag` among them if there is one. Empty if there is one series.
    /// With a single column of values, series need not be regular: they may be exported on change.
    pub fn keys(&self, tag: Option<usize>, other_columns: usize, names: &[String]) -> Result<Vec<usize>> {
        let count = self.candidates.len();
        let mut sets: Vec<Vec<usize>> =
            (1_u32..1 << count).map(|bits| (0..count).filter(|rank| bits >> rank & 1 == 1).collect()).collect();
        let columns = |set: &[usize]| set.iter().map(|&rank| self.candidates[rank].0).collect::<Vec<_>>();
        sets.retain(|set| {
            set.len() <= 3 && set.len() < other_columns && tag.is_none_or(|tag| columns(set).contains(&tag))
        });
        let is_doubtful = |set: &[usize]| set.iter().any(|&rank| !self.candidates[rank].1);
        sets.sort_by_key(|set| (is_doubtful(set), set.len()));
        let mut fitting = sets.iter().filter(|set| self.is_key(set, tag.is_some() || other_columns == set.len() + 1));
        let Some(best) = fitting.next() else { return Ok(Vec::new()) };
        // Rows that each have a name of their own are records, such as network flows, and no series.
        let names_rows = |rank: usize| {
            self.candidates[rank].1
                && self.keyed(&[rank]).map(|(_, key)| key.concat()).collect::<HashSet<_>>().len() == self.rows.len()
        };
        if is_doubtful(best) && (0..count).any(names_rows) {
            return Ok(Vec::new());
        }
        let rivals = fitting.filter(|other| is_doubtful(other) == is_doubtful(best) && other.len() == best.len());
        let rivals: Vec<_> = rivals.filter(|other| !self.agree(best, other)).collect();
        if is_doubtful(best) || !rivals.is_empty() {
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
        let Rhythm { keys, rows_of_commonest, clashes, turns, waits, regular, similar } = self.rhythm(set);
        let (rows, even) = (self.rows.len(), even_share(&Vec::from_iter(self.rows.iter().map(|row| row.0))));
        if keys < 2 || clashes > MAX_CLASHES * rows as f64 {
            return false;
        }
        // Rows that tick evenly are one series, with a state that often changes.
        let (has_rows_enough, is_uneven) = (3 * keys <= rows, even < MIN_REGULAR);
        let is_regular = has_rows_enough && regular >= MIN_REGULAR * waits && turns >= 3.0;
        if turns < MIN_TURNS * rows as f64 {
            // The rows of a slower series come singly, and between the ticks of the others.
            let others = (rows - rows_of_commonest) as f64;
            return is_regular && others >= 3.0 && turns >= 1.5 * others && regular > even.midpoint(1.0) * waits;
        }
        let is_loosely_regular = similar >= MIN_SIMILAR * waits && turns >= MIN_LOOSE_TURNS * rows as f64;
        let is_sure = set.iter().all(|&rank| self.candidates[rank].1);
        is_regular
            || (may_be_irregular && 4 * self.times() < 3 * rows)
            || (has_rows_enough && is_uneven && (is_loosely_regular || (may_be_irregular && is_sure)))
    }

    fn rhythm(&self, set: &[usize]) -> Rhythm {
        // For each key: its rows, its latest time and the wait before that.
        let mut latest: HashMap<Vec<&str>, (usize, i64, Option<i64>)> = HashMap::default();
        let (mut rhythm, mut previous) = (Rhythm::default(), Vec::new());
        for (time, key) in self.keyed(set) {
            let (rows, wait, wait_before) =
                latest.get(&key).map_or((0, None, None), |&(rows, last, wait)| (rows, Some(time - last), wait));
            rhythm.clashes += f64::from(wait == Some(0));
            rhythm.turns += f64::from(key != previous);
            if let Some((wait, before)) = wait.zip(wait_before) {
                rhythm.waits += 1.0;
                rhythm.regular += f64::from((wait - before).abs() <= before / 10);
                rhythm.similar += f64::from(wait.max(before) / 3 <= wait.min(before));
            }
            rhythm.rows_of_commonest = rhythm.rows_of_commonest.max(rows + 1);
            latest.insert(key.clone(), (rows + 1, time, wait));
            previous = key;
        }
        Rhythm { keys: latest.len(), ..rhythm }
    }

    /// Whether both part the rows alike, as a number and a name for the same machine do.
    fn agree(&self, first: &[usize], second: &[usize]) -> bool {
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
