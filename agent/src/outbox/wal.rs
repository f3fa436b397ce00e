//! The outbox's write-ahead log: an append-only file of checksummed postcard records.
//!
//! Each record is COBS-encoded and ends at its only zero byte, so a torn or damaged record does not affect the others.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

static CHECKSUM: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);
/// The file is compacted when it exceeds twice its size at the last rewrite by this many bytes.
const COMPACTION_SLACK: usize = 1 << 20;
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// Events that come closer together than this share one flash write.
const SYNC_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct WriteAheadLog {
    path: PathBuf,
    /// The file existed when it was opened, and lacked no record.
    pub was_complete: bool,
    /// `None` while the file does not mirror the outbox.
    file: Option<Arc<File>>,
    failed: Option<Instant>,
    size: usize,
    size_at_rewrite: usize,
    needs_sync: bool,
    to_sync: SyncSender<Arc<File>>,
    synced: Receiver<io::Result<Duration>>,
}

impl WriteAheadLog {
    pub fn open<R: DeserializeOwned>(path: PathBuf) -> (Self, Vec<R>) {
        let (to_sync, synced) = spawn_syncer(path.with_file_name("."));
        let was_complete = path.exists() && !behind_marker(&path).exists();
        let (file, failed, size, size_at_rewrite, needs_sync) = Default::default();
        let mut wal = Self { path, was_complete, file, failed, size, size_at_rewrite, needs_sync, to_sync, synced };
        let read = open_to_append(&wal.path).and_then(|file| Ok((file, fs::read(&wal.path)?)));
        let Ok((file, mut bytes)) = read else { return (wal, Vec::new()) };
        wal.size = bytes.len();
        let is_whole = bytes.last().is_none_or(|&last| last == 0);
        let frames = bytes.split_mut(|&byte| byte == 0).filter(|frame| !frame.is_empty());
        let records: Vec<_> = frames.map(decode).collect();
        if is_whole && records.iter().all(Option::is_some) {
            wal.file = (!behind_marker(&wal.path).exists()).then_some(file);
        } else {
            wal.was_complete = false;
            log::warn!("{} has a torn or damaged record; the others are kept", wal.path.display());
        }
        (wal, records.into_iter().flatten().collect())
    }

    pub fn is_writable(&self) -> bool {
        self.file.is_some()
    }

    pub fn append(&mut self, record: &impl Serialize, needs_sync: bool) {
        let Some(mut file) = self.file.as_deref() else { return };
        match encode(record).and_then(|bytes| Ok(file.write_all(&bytes).map(|()| bytes.len())?)) {
            Ok(length) => (self.size, self.needs_sync) = (self.size + length, self.needs_sync || needs_sync),
            Err(error) => self.fail(&error),
        }
    }

    pub fn start_sync(&mut self) {
        if let (true, Some(file)) = (self.needs_sync, &self.file) {
            self.needs_sync = self.to_sync.try_send(file.clone()).is_err();
        }
    }

    pub fn finished_syncs(&mut self) -> Vec<Duration> {
        self.synced.try_iter().collect::<io::Result<_>>().unwrap_or_else(|error| {
            self.fail(&error.into());
            Vec::new()
        })
    }

    pub fn needs_rewrite(&self) -> bool {
        match self.file {
            Some(_) => self.size > 2 * self.size_at_rewrite + COMPACTION_SLACK,
            None => self.failed.is_none_or(|failed| failed.elapsed() >= RETRY_INTERVAL),
        }
    }

    pub fn rewrite(&mut self, records: impl Iterator<Item = impl Serialize>) {
        let write = || -> Result<_> {
            let bytes = records.map(|record| encode(&record)).collect::<Result<Vec<_>>>()?.concat();
            levee_protocol::write_atomically(&self.path, &bytes)?;
            Ok((open_to_append(&self.path)?, bytes.len()))
        };
        match write() {
            Ok((file, size)) => (self.file, self.size, self.size_at_rewrite) = (Some(file), size, size),
            Err(error) => return self.fail(&error),
        }
        let _ = fs::remove_file(behind_marker(&self.path));
        if self.failed.take().is_some() {
            log::info!("the outbox is on disk again");
        }
    }

    fn fail(&mut self, error: &anyhow::Error) {
        self.file = None;
        // A hard link needs no free space, whereas creating a file may fail on a full disk.
        let _ =
            fs::hard_link(&self.path, behind_marker(&self.path)).or_else(|_| fs::write(behind_marker(&self.path), ""));
        if self.failed.replace(Instant::now()).is_none() {
            log::error!(
                "cannot write the outbox {}: {}; detection goes on, but undelivered alarms would not survive a restart",
                self.path.display(),
                error.root_cause()
            );
        }
    }
}

impl Drop for WriteAheadLog {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.file.as_deref().map(File::sync_data) {
            self.fail(&error.into());
        }
    }
}

/// A marker file that exists while the log lacks records, so that the next run knows.
fn behind_marker(wal: &Path) -> PathBuf {
    wal.with_extension("behind")
}

fn open_to_append(path: &Path) -> io::Result<Arc<File>> {
    File::options().create(true).append(true).open(path).map(Arc::new)
}

pub(crate) fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    let body = postcard::to_stdvec(record)?;
    Ok(postcard::to_stdvec_cobs(&(CHECKSUM.checksum(&body), body.as_slice()))?)
}

pub(crate) fn decode<R: DeserializeOwned>(frame: &mut [u8]) -> Option<R> {
    let (checksum, body): (u32, &[u8]) = postcard::from_bytes_cobs(frame).ok()?;
    (CHECKSUM.checksum(body) == checksum).then(|| postcard::from_bytes(body).ok())?
}

/// Syncs on a thread, since a sync can take a second on an SD card.
fn spawn_syncer(folder: PathBuf) -> (SyncSender<Arc<File>>, Receiver<io::Result<Duration>>) {
    let (to_sync, files) = mpsc::sync_channel::<Arc<File>>(1);
    let (report, synced) = mpsc::channel();
    thread::spawn(move || {
        // A new file's name is durable only once its folder is synced too. Windows cannot open a folder.
        let mut folder = File::open(folder).ok();
        for file in files {
            let start = Instant::now();
            let result = file.sync_data().and_then(|()| folder.take().map_or(Ok(()), |folder| folder.sync_all()));
            if report.send(result.map(|()| start.elapsed())).is_ok() {
                thread::sleep(SYNC_PAUSE);
            }
        }
    });
    (to_sync, synced)
}
