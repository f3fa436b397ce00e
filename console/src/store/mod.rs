//! The console's SQLite database. No SQL is written outside this module.

mod actions;
mod alarms;
mod detectors;
mod ingest;
mod queue;
mod retention;
#[cfg(test)]
mod tests;

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use levee_shared::{Priority, Time};
use rusqlite::{Connection, Params, Row, TransactionBehavior};

pub(crate) use self::actions::{Action, Reply};
pub(crate) use self::alarms::{Alarm, Filter, Status};
pub(crate) use self::detectors::{Detector, RATE_DAYS};
pub(crate) use self::ingest::MAX_DETECTORS;
pub use self::ingest::Update;
pub(crate) use self::queue::Queued;
pub(crate) use self::retention::Retention;

const VERSION: i32 = 1;
/// "LEVE", which tells our file from another program's.
const APPLICATION_ID: i32 = 0x4c45_5645;

/// One connection. Each thread has its own.
pub struct Store(Connection);

/// Creates the database if there is none. No second console can use it until the returned lock is dropped.
pub fn create_and_lock(path: &Path) -> Result<File> {
    let attempt = || {
        fs::create_dir_all(path.parent().context("that is no file")?)?;
        let mut private = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut private, 0o600);
        let lock = private.append(true).create(true).open(path.with_added_extension("lock"))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another console is using it");
        }
        private.open(path)?;
        Store::open(path)?.set_up()?;
        Ok(lock)
    };
    attempt().with_context(|| format!("cannot use the database {}", path.display()))
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        connection.set_transaction_behavior(TransactionBehavior::Immediate);
        // The broker forgets an event once it is acknowledged, so a commit has to outlast a power cut.
        connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
        Ok(Self(connection))
    }

    fn set_up(&mut self) -> Result<()> {
        if self.one("SELECT count(*) = 0 FROM sqlite_schema", [])? {
            let schema = include_str!("schema.sql");
            let marks = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};");
            self.0.execute_batch(&format!("PRAGMA journal_mode = WAL; BEGIN; {schema} {marks} COMMIT"))?;
        }
        ensure!(self.one::<i32>("PRAGMA application_id", [])? == APPLICATION_ID, "it belongs to another program");
        let version: i32 = self.one("PRAGMA user_version", [])?;
        ensure!(version == VERSION, "it has version {version}, and this release knows {VERSION}; upgrade Levee");
        Ok(())
    }

    /// A random id that distinguishes this database from others on the same broker.
    pub(crate) fn identity(&self) -> Result<String> {
        self.one("SELECT identity FROM console", [])
    }

    /// Executes a statement, and returns how many rows it changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params)?)
    }

    fn one<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, |row| row.get(0))?)
    }

    fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row<'_>) -> Result<T>) -> Result<Vec<T>> {
        self.0.prepare_cached(sql)?.query_and_then(params, read)?.collect()
    }
}

fn time(row: &Row<'_>, column: &str) -> Result<Time> {
    Ok(Time::from_micros(row.get(column)?))
}

fn time_if_any(row: &Row<'_>, column: &str) -> Result<Option<Time>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(Time::from_micros))
}

fn rank(priority: Priority) -> u8 {
    priority as u8
}

fn priority(row: &Row<'_>) -> Result<Priority> {
    let stored: u8 = row.get("priority")?;
    Priority::ALL.into_iter().find(|&priority| rank(priority) == stored).context("there is no such priority")
}
