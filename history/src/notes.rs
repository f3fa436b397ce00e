//! Notes and warnings about how the files were read, each logged once.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use log::Level;

/// Global, because a command may open the same or similar files several times.
static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

#[derive(Debug, Default)]
pub struct Notes(Mutex<Vec<(Level, String)>>);

impl Notes {
    pub fn info(&self, note: String) {
        self.add(Level::Info, note);
    }

    pub fn warn(&self, note: String) {
        self.add(Level::Warn, note);
    }

    pub fn all(&self) -> Vec<(Level, String)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn add(&self, level: Level, note: String) {
        let mut notes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if notes.iter().all(|(_, earlier)| *earlier != note) {
            if LOGGED.lock().unwrap_or_else(PoisonError::into_inner).insert(note.clone()) {
                log::log!(level, "{note}");
            }
            notes.push((level, note));
        }
    }
}

/// `1 frame` and `2 frames`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// A cell's text for a message: quoted, short, and without control characters.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
