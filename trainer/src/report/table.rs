//! Tables, for a page and for a terminal alike.

use std::fmt;

use maud::{Markup, Render, html};

/// Renders as HTML, and displays as aligned text. Columns of numbers are set flush right.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { headings: headings.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    /// For each column but the first, whether most of its cells start with a digit and are not times.
    fn numeric_columns(&self) -> Vec<bool> {
        let is_number = |cell: &&String| {
            cell.trim_start_matches(['-', '+']).starts_with(|c: char| c.is_ascii_digit()) && !cell.contains(':')
        };
        let is_numeric = |column: usize| {
            let cells = self.rows.iter().filter_map(|row| row.get(column)).filter(|cell| !cell.is_empty());
            2 * cells.clone().filter(is_number).count() > cells.count()
        };
        (0..self.headings.len()).map(|column| column > 0 && is_numeric(column)).collect()
    }
}

impl Render for Table {
    fn render(&self) -> Markup {
        let numeric = self.numeric_columns();
        html! {
            div.table { table {
                thead { tr { @for (heading, &number) in self.headings.iter().zip(&numeric) { th.number[number] { (heading) } } } }
                tbody { @for row in &self.rows {
                    tr { @for (cell, &number) in row.iter().zip(&numeric) { td.number[number] { (cell) } } }
                } }
            } }
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = || [&self.headings].into_iter().chain(&self.rows);
        let widest = |column: usize| lines().filter_map(|line| line.get(column)).map(|cell| cell.chars().count()).max();
        let columns: Vec<_> = (0..).map_while(widest).zip(self.numeric_columns()).collect();
        for line in lines() {
            let mut text = String::new();
            for (cell, &(width, is_numeric)) in line.iter().zip(&columns) {
                // Cells may come from a file, and must not send control codes to the terminal.
                let cell = cell.replace(char::is_control, " ");
                text += &if is_numeric { format!("{cell:>width$}  ") } else { format!("{cell:<width$}  ") };
            }
            writeln!(f, "{}", text.trim_end())?;
        }
        Ok(())
    }
}
