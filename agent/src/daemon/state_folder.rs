//! Where an agent keeps what must survive a restart.

use std::fs::{self, File, TryLockError};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::Config;

/// The configured folder; or else one for this id and broker, so that unrelated runs never share alarms.
pub fn locate(config: &Config) -> Result<PathBuf> {
    if let Some(folder) = &config.state_dir {
        return Ok(folder.clone());
    }
    let base = levee_protocol::state_home().context("there is no home folder")?;
    let name = format!("{}@{}-{}", config.id, config.broker.url.host, config.broker.url.port);
    Ok(base.join(url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace("%40", "@")))
}

/// Tests whether this user can write to the folder. Leaves nothing behind, since the agent may run as another user.
pub fn try_writing(folder: &Path) -> Result<()> {
    let absolute = path::absolute(folder)?;
    let nearest = absolute.ancestors().find(|path| path.exists()).unwrap_or(&absolute);
    tempfile::tempfile_in(nearest).map(drop).with_context(|| unwritable(folder))
}

/// Whether a running agent holds the folder's lock.
pub fn is_claimed(folder: &Path) -> bool {
    File::open(folder.join("lock")).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn unwritable(folder: &Path) -> String {
    format!("cannot write to the state folder {}", folder.display())
}

/// Holds a lock that keeps a second agent out of the folder.
pub(super) struct StateFolder {
    pub path: PathBuf,
    _lock: File,
}

impl StateFolder {
    /// Logs an error and returns `None` if the folder cannot be used, so that detection can go on without it.
    pub fn claim(config: &Config) -> Result<Option<Self>> {
        let (path, lock) = match locate(config).and_then(|path| Ok((create(&path)?, path))) {
            Ok((lock, path)) => (path, lock),
            Err(error) => {
                log::error!("{error:#}; detection goes on, but alarms will not survive a restart. Give --state-dir");
                return Ok(None);
            }
        };
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another agent is using {}; give each its own --id and state folder", path.display());
        }
        Ok(Some(Self { path, _lock: lock }))
    }
}

/// Makes the folder, closed to other users, and opens its lock.
fn create(path: &Path) -> Result<File> {
    let mut folder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o750);
    let opened = folder.recursive(true).create(path).and_then(|()| File::create(path.join("lock")));
    opened.with_context(|| unwritable(path))
}
