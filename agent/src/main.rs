use std::process::ExitCode;

fn main() -> ExitCode {
    levee_agent::commands::main()
}
