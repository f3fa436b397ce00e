//! Shell completions and man pages, for both binaries.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::{Context, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into a folder
    Man { folder: PathBuf },
}

impl Command {
    pub fn run(self, mut program: clap::Command) -> Result<()> {
        match self {
            Self::Completions { shell } => {
                let (name, mut script) = (program.get_name().to_owned(), Vec::new());
                clap_complete::generate(shell, &mut program, name, &mut script);
                Ok(io::Write::write_all(&mut io::stdout(), &script)?)
            }
            Self::Man { folder } => fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(program, &folder))
                .with_context(|| format!("cannot write man pages into {}", folder.display())),
        }
    }
}
