//! Reproduces Flatscher et al.: an autoencoder on BATADAL, hardened in two ways and attacked.

mod page;
mod protocol;
mod spread;
mod summary;
mod trial;

use std::io::{self, Write};

use anyhow::Result;
use rayon::prelude::*;

use self::protocol::{Data, Protocol};
use self::summary::Summary;
use self::trial::Trial;
use super::Job;

pub fn run(job: &Job) -> Result<()> {
    let protocol: Protocol = job.settings()?;
    protocol.validate()?;
    let data = Data::read(job, &protocol)?;
    let runs: Vec<_> =
        protocol.models.iter().flat_map(|model| (0..protocol.seeds).map(move |seed| (model, seed))).collect();
    let trials = runs.into_par_iter().with_max_len(1).map(|(model, seed)| {
        let trial = Trial::run(&protocol, &data, model, seed)?;
        log::info!("{}, seed {seed}: F1 {:.3}", model.name, trial.f1);
        Ok(trial)
    });
    let summary = Summary::new(&protocol, trials.collect::<Result<_>>()?);
    job.publish("batadal", &summary, page::TITLE, page::body(&summary))?;
    Ok(io::stdout().write_all(page::text(&summary).as_bytes())?)
}
