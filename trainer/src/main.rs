use std::process::ExitCode;

fn main() -> ExitCode {
    levee_trainer::cli::main()
}
