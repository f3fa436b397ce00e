//! Keeps the database within its limits of age and size.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use levee_protocol::Clock;
use levee_shared::Time;
use rusqlite::params;

use super::Store;

const INTERVAL: Duration = Duration::from_secs(10);
/// Rows of each table in one transaction: few enough that new events hardly wait.
const BATCH_ROWS: u32 = 200;
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, clap::Args)]
pub struct Retention {
    /// Forget alarms that ended more than this many days ago
    #[arg(long, value_name = "DAYS", value_parser = clap::value_parser!(u32).range(1..), default_value_t = 400)]
    pub keep_days: u32,
    /// Past this many megabytes, forget the oldest
    #[arg(long, value_name = "MB", value_parser = clap::value_parser!(u32).range(1..), default_value_t = 4000)]
    pub max_size: u32,
}

impl Retention {
    pub fn spawn(self, store: Store) {
        thread::spawn(move || {
            loop {
                self.enforce(&store, Clock::wall()).unwrap_or_else(|error| log::error!("cannot prune: {error:#}"));
                thread::sleep(INTERVAL);
            }
        });
    }

    pub(super) fn enforce(self, store: &Store, now: Time) -> Result<()> {
        while store.forget_until((now - Duration::from_hours(24) * self.keep_days).micros())? > 0 {
            thread::sleep(PAUSE);
        }
        let mut rows = 0;
        while store.used_bytes()? > i64::from(self.max_size) * 1_000_000 {
            match store.forget_the_oldest()? {
                0 => break,
                more => rows += more,
            }
            thread::sleep(PAUSE);
        }
        if rows > 0 {
            log::warn!("the database has reached {} MB, so {rows} of its oldest records are forgotten", self.max_size);
        }
        Ok(())
    }
}

impl Store {
    pub(super) fn used_bytes(&self) -> Result<i64> {
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        self.one(sql, [])
    }

    /// Deletes one batch of the records up to `horizon`, and returns how many rows that was.
    fn forget_until(&self, horizon: i64) -> Result<usize> {
        let statements = [
            "DELETE FROM alarms WHERE id IN
             (SELECT id FROM alarms WHERE ended IS NOT NULL AND received <= ?1 ORDER BY received LIMIT ?2)",
            "DELETE FROM states WHERE id IN (SELECT id FROM states ORDER BY id LIMIT ?2) AND received <= ?1",
            "DELETE FROM actions WHERE id IN (SELECT id FROM actions WHERE alarm IS NULL ORDER BY id LIMIT ?2) AND time <= ?1",
        ];
        statements.into_iter().map(|sql| self.run(sql, params![horizon, BATCH_ROWS])).sum()
    }

    /// An open alarm is never forgotten, but when nothing else is left its events are.
    fn forget_the_oldest(&self) -> Result<usize> {
        let sql = "SELECT min(coalesce((SELECT received FROM alarms WHERE ended IS NOT NULL ORDER BY received LIMIT 1 OFFSET ?1), ?2),
                              coalesce((SELECT received FROM states ORDER BY id LIMIT 1 OFFSET ?1), ?2))";
        match self.forget_until(self.one(sql, params![BATCH_ROWS, i64::MAX])?)? {
            0 => self.run("DELETE FROM events WHERE id IN (SELECT id FROM events ORDER BY id LIMIT ?)", [BATCH_ROWS]),
            rows => Ok(rows),
        }
    }
}
