//! What the end-to-end tests share. Everything here panics on failure, saying why.

mod faults;
mod folder;
mod mosquitto;
mod process;
mod subscriber;
mod table;

use std::net::TcpListener;
use std::path::{self, PathBuf};
use std::time::{Duration, Instant};
use std::{env, thread};

pub use faults::with_faults;
pub use folder::{Folder, Outcome, Output};
pub use mosquitto::Mosquitto;
pub use process::{Agent, Process};
pub use subscriber::{Message, Subscriber};
pub use table::Table;

/// Long enough for a busy machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// `levee` or `levee-agent`: in `LEVEE_BIN_DIR`, or else where cargo built them beside this test.
pub fn binary(name: &str) -> PathBuf {
    let beside_the_test = || env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
    let folder = env::var_os("LEVEE_BIN_DIR").map_or_else(beside_the_test, PathBuf::from);
    let path = path::absolute(folder.join(format!("{name}{}", env::consts::EXE_SUFFIX))).unwrap();
    assert!(path.exists(), "{} is not built: test with --workspace, or set LEVEE_BIN_DIR", path.display());
    path
}

/// The full path of a file or folder under `LEVEE_DATA`, such as `batadal/labelled/test_dataset.csv`.
#[track_caller]
pub fn data(name: &str) -> String {
    let folder = PathBuf::from(env::var_os("LEVEE_DATA").expect("LEVEE_DATA names the folder of public data"));
    let path = path::absolute(folder.join(name)).unwrap();
    assert!(path.exists(), "{} is missing", path.display());
    path.to_str().unwrap().to_owned()
}

/// The full path of a file that version 0.1.0 wrote.
pub fn released(name: &str) -> String {
    format!("{}/released/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A loopback port that nothing listens on.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[track_caller]
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep((start.elapsed() / 8).clamp(Duration::from_micros(100), Duration::from_millis(50)));
    }
}
