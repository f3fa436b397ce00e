//! Where state is kept, and how a file is replaced safely.

use std::env;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The default folder for state: the one that systemd gives a service, or else the user's own.
pub fn state_home() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let of_user = || {
        let base = variable("XDG_STATE_HOME").or_else(|| variable("LOCALAPPDATA"));
        Some(base.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("levee"))
    };
    variable("STATE_DIRECTORY").or_else(of_user)
}

/// Replaces `path` in one step: a reader, or a power cut, sees the old file or the new one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // `create_new` gives the usual permissions, where a temporary file would be private to its owner.
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        if let Ok(old) = fs::metadata(path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        #[cfg(unix)]
        File::open(folder)?.sync_all()?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
