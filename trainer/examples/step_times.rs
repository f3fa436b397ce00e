//! Prints, as JSON, the microseconds that one step of each training and attack job takes.
//!
//! Usage: `step_times [SECONDS_A_JOB [PART_OF_NAME]]`. Each figure is the median step.

use std::env;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use levee_onnx::network::{Activation, Stack, combine};
use levee_trainer::gan::{Gan, NOISE_WIDTH};
use levee_trainer::models::Hardening;
use levee_trainer::models::autoencoder::{Objective, Settings};
use levee_trainer::nn::{self, Optimiser, Rule};
use rand::prelude::*;

const BATCHES: [usize; 2] = [32, 1024];
/// The attack frames of BATADAL's test set.
const ATTACKED_ROWS: usize = 407;

type Step = Box<dyn FnMut() -> Result<f32> + Send>;

fn main() -> Result<()> {
    let span = Duration::try_from_secs_f64(env::args().nth(1).map_or(Ok(0.5), |seconds| seconds.parse())?)?;
    let wanted = env::args().nth(2).unwrap_or_default();
    let mut jobs = vec![(format!("pgd_{ATTACKED_ROWS}"), attack()?)];
    for batch in BATCHES {
        let steps = [
            ("autoencoder", autoencoder(Hardening::None, batch)),
            ("adversarial", autoencoder(Hardening::Adversarial, batch)),
            ("sensitivity", autoencoder(Hardening::Sensitivity, batch)),
            ("mlp", classifier(Stack::dense(&[43, 24, 12, 1], Activation::Relu), batch)),
            ("lstm", classifier(Stack::lstm(&[43, 50, 50, 1], 1), batch)),
            ("lstm_sequence", classifier(Stack::lstm(&[43, 50, 50, 1], 43), batch)),
            ("gan", gan(batch)),
        ];
        jobs.extend(steps.map(|(name, step)| (format!("{name}_{batch}"), step)));
    }
    let mut times = serde_json::Map::new();
    for (name, step) in jobs.into_iter().filter(|(name, _)| name.contains(&wanted)) {
        // As in `nn::fit`, steps run on a thread of the pool.
        times.insert(name, rayon::scope(|_| median_microseconds(step, span))?.into());
    }
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&times)?)?)
}

fn median_microseconds(mut step: Step, span: Duration) -> Result<f64> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 5 || start.elapsed() < span {
        let before = Instant::now();
        step()?;
        times.push(before.elapsed());
    }
    times.sort_unstable();
    Ok(times[times.len() / 2].as_nanos() as f64 / 1e3)
}

fn numbers(count: usize) -> Vec<f32> {
    StdRng::seed_from_u64(count as u64).random_iter().take(count).collect()
}

fn optimiser(rule: Rule, stack: &Stack) -> Optimiser {
    Optimiser::new(rule, 0.001, nn::initial_parameters(stack, &mut StdRng::seed_from_u64(0)))
}

fn autoencoder(hardening: Hardening, batch: usize) -> Step {
    let objective = Objective::new(51, hardening, &Settings::default());
    let (mut optimiser, rows) = (optimiser(Rule::Adamax, &objective.stack), numbers(batch * 51));
    let mut rng = StdRng::seed_from_u64(0);
    Box::new(move || objective.step(&mut optimiser, rows.clone(), &mut rng))
}

fn attack() -> Result<Step> {
    let objective = Objective::new(51, Hardening::None, &Settings::default());
    let scorer = objective.scorer(&optimiser(Rule::Adamax, &objective.stack).values)?;
    let mut rows = numbers(ATTACKED_ROWS * 51);
    let (mut scores, mut gradients) = (vec![0.0; ATTACKED_ROWS], rows.clone());
    Ok(Box::new(move || {
        scorer.gradients(&rows, &mut scores, &mut gradients);
        combine(&mut rows, &gradients, &gradients, |value, slope, _| value - 1e-3f32.copysign(slope));
        Ok(scores[0])
    }))
}

fn classifier(stack: Stack, batch: usize) -> Step {
    let (mut optimiser, rows) = (optimiser(Rule::Adam, &stack), numbers(batch * stack.inputs));
    let labels: Vec<_> = numbers(batch).into_iter().map(f32::round).collect();
    Box::new(move || {
        optimiser.step(|parameters| {
            let logits = nn::forward(&stack, parameters, nn::matrix(rows.clone(), stack.inputs));
            nn::cross_entropy(logits, nn::matrix(labels.clone(), 1))
        })
    })
}

fn gan(batch: usize) -> Step {
    let mut gan = Gan::new(44, 0.001, &mut StdRng::seed_from_u64(0));
    let [real, noise] = [44, NOISE_WIDTH].map(|width| nn::matrix(numbers(batch * width), width));
    Box::new(move || gan.step(real.clone(), noise.clone()))
}
