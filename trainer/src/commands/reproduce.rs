//! `levee reproduce`: a paper's tables and figures, with Levee's results beside the published ones.

use std::path::PathBuf;

use anyhow::Result;

use crate::config;
use crate::reproduce::{self, Job};

#[derive(clap::Args)]
pub struct Args {
    /// The paper's protocol, such as configs/papers/batadal.toml
    config: PathBuf,

    /// The folder that holds the published files, or one above it
    #[arg(long, value_name = "DIR")]
    data: PathBuf,

    /// Where to write the page and the JSON
    #[arg(long, value_name = "DIR", default_value = "reproduction")]
    out: PathBuf,

    /// For BATADAL, train with this many seeds in place of the config's
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    seeds: Option<u8>,
}

pub fn run(args: Args) -> Result<()> {
    let mut config: toml::Table = config::read(&args.config)?;
    config.extend(args.seeds.map(|seeds| ("seeds".to_owned(), i64::from(seeds).into())));
    reproduce::run(Job { config, data: args.data, out: args.out })
}
