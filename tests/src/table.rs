//! A CSV file of plant data, for tests to put faults into.

use std::fs::File;
use std::io;
use std::ops::Range;

use flate2::read::GzDecoder;

/// Its cells need no quotes.
#[derive(Clone)]
pub struct Table {
    pub names: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn parse(text: &str) -> Self {
        let mut rows = text.lines().map(|line| line.split(',').map(String::from).collect());
        Self { names: rows.next().unwrap(), rows: rows.collect() }
    }

    pub fn read_gzip(path: &str) -> Self {
        Self::parse(&io::read_to_string(GzDecoder::new(File::open(path).unwrap())).unwrap())
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// NaN where a cell is no number.
    pub fn numbers(&self, name: &str) -> Vec<f64> {
        let column = self.position(name);
        self.rows.iter().map(|row| row[column].parse().unwrap_or(f64::NAN)).collect()
    }

    /// The row whose first cell is `time`.
    #[track_caller]
    pub fn row_at(&self, time: &str) -> usize {
        self.rows.iter().position(|row| row[0] == time).unwrap()
    }

    /// Gives each of `rows` the value that `change` makes of its number and its value. NaN is an empty cell.
    pub fn change(&mut self, name: &str, rows: Range<usize>, change: impl Fn(usize, f64) -> f64) {
        let column = self.position(name);
        for row in rows {
            let value = change(row, self.rows[row][column].parse().unwrap_or(f64::NAN));
            self.rows[row][column] = if value.is_nan() { String::new() } else { value.to_string() };
        }
    }

    /// Adds a column, with a value for each row.
    pub fn add(&mut self, name: &str, mut value: impl FnMut(usize) -> f64) {
        self.names.push(name.into());
        self.rows.iter_mut().enumerate().for_each(|(number, row)| row.push(value(number).to_string()));
    }

    pub fn part(&self, rows: Range<usize>) -> Self {
        Self { names: self.names.clone(), rows: self.rows[rows].into() }
    }

    pub fn text(&self) -> String {
        [&self.names].into_iter().chain(&self.rows).map(|row| row.join(",") + "\n").collect()
    }

    #[track_caller]
    fn position(&self, name: &str) -> usize {
        self.names.iter().position(|other| other == name).unwrap()
    }
}
