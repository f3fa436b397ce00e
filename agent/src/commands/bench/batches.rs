//! Times batches on threads that stay ready between them, as an inference runtime's pool does.

use std::hint::black_box;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;

use anyhow::{Context, Result};
use levee_onnx::Model;

use super::time;
use crate::telemetry::Latency;

const MAX_BATCHES: usize = 30;

pub(super) fn time_batches(model: &Model, rows: &[f32], size: usize, threads: usize) -> Result<Latency> {
    let width = model.manifest().inputs();
    let batch: Vec<_> = rows.iter().copied().cycle().take(size * width).collect();
    let job = |share| -> Result<_> {
        let mut runner = model.runner()?;
        Ok(move || runner.run(share).map(|outputs| _ = black_box(outputs)))
    };
    let mut jobs = batch.chunks(size.div_ceil(threads) * width).map(job).collect::<Result<Vec<_>>>()?;
    let mut own_job = jobs.pop().context("the batch is empty")?;
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for mut job in jobs {
            let ((order, orders), (answer, answers)) = (mpsc::channel(), mpsc::channel());
            scope.spawn(move || while poll(&orders).is_some() && answer.send(job()).is_ok() {});
            workers.push((order, answers));
        }
        time(0..MAX_BATCHES, |_| {
            workers.iter().try_for_each(|(order, _)| order.send(()))?;
            own_job()?;
            workers.iter().try_for_each(|(_, answers)| poll(answers).context("a batch failed")?)
        })
    })
}

/// Spins instead of sleeping, since waking a thread takes much of a small batch's time.
fn poll<T>(receiver: &Receiver<T>) -> Option<T> {
    loop {
        match receiver.try_recv() {
            Err(TryRecvError::Empty) => thread::yield_now(),
            received => return received.ok(),
        }
    }
}
