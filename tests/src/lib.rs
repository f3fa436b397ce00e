//! What the end-to-end tests share. Everything here panics on failure, saying why.

mod faults;
mod folder;
mod mosquitto;
mod process;
mod subscriber;
mod table;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{self, PathBuf};
use std::time::{Duration, Instant};
use std::{env, thread};

pub use faults::with_faults;
pub use folder::{Folder, Outcome, Output};
pub use mosquitto::{Listening, Mosquitto};
pub use process::{Agent, Process};
use socket2::{Domain, Socket, Type};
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

/// A loopback port for a server that sets `SO_REUSEADDR`, as all of ours do. It refuses connections until one listens.
pub fn reserve_port() -> u16 {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
    let port = socket.local_addr().unwrap().as_socket().unwrap().port();
    // While the socket stays bound, Linux gives the port to nobody else. Other systems would refuse the server too.
    if cfg!(target_os = "linux") {
        std::mem::forget(socket);
    }
    port
}

#[track_caller]
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep((start.elapsed() / 8).clamp(Duration::from_micros(100), Duration::from_millis(50)));
    }
}
