//! Cargo builds a package's binary only for that package's own integration tests. The end-to-end tests need it too.

use std::process::Command;

#[test]
fn wrong_usage_exits_with_2_and_writes_no_result() {
    let output = Command::new(env!("CARGO_BIN_EXE_levee")).arg("--no-such-flag").output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
}
