//! `levee-agent record`: collects training data where there is no historian.

mod columns;
mod listener;
mod recorder;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use levee_shared::{Now, Signal};
use listener::{Listener, Received};
use recorder::Recorder;

use crate::duration;
use crate::mqtt::{self, Broker, Message};
use crate::payload::{self, Intake, Publication};

/// Discovery of the signals ends early once the buffered messages take this many bytes.
const MAX_KEPT_BYTES: usize = 32 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    broker: Broker,
    /// The topic filter that the plant's messages match; may be repeated
    #[arg(long = "topic", value_name = "FILTER", required = true)]
    topics: Vec<String>,
    #[command(flatten)]
    payload: payload::Config,
    /// The time between rows
    #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "1s")]
    period: Duration,
    /// How long to listen after the first value before fixing the columns. The slowest signal must report in it
    #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "10s")]
    listen: Duration,
    /// Stop after this long [default: at Ctrl-C or SIGTERM]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    duration: Option<Duration>,
    /// The CSV file to create [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    args.validate()?;
    let mut listener = Listener::connect(&args)?;
    let (signals, backlog) = discover(&args, &mut listener)?;
    log::info!("recording {} signals", signals.len());
    let out: Box<dyn Write> = match &args.output {
        Some(path) => Box::new(File::create_new(path).with_context(|| format!("cannot create {}", path.display()))?),
        None => Box::new(io::stdout()),
    };
    let mut recorder = Recorder::new(&args.payload, &signals, args.period, out)?;
    for (received, now) in backlog.received {
        recorder.advance(now)?;
        recorder.receive(received.as_ref().map(|kept| Message { retained: kept.retain, ..kept.as_message() }), now);
    }
    while let Some(now) = listener.listen(|received, now| recorder.receive(received, now))? {
        recorder.advance(now)?;
    }
    recorder.finish()
}

impl Args {
    fn validate(&self) -> Result<()> {
        for filter in &self.topics {
            mqtt::validate_filter(filter)?;
            self.payload.check_topic(filter)?;
        }
        ensure!(self.payload.names.is_empty(), "--map has no use in a recording: rename its columns instead");
        if let Some(path) = self.output.as_ref().filter(|path| path.exists()) {
            bail!("{} exists, and a recording never overwrites; choose another name", path.display());
        }
        Ok(())
    }
}

/// The messages received before the columns were fixed, with which the recording starts.
#[derive(Default)]
struct Backlog {
    received: Vec<(Option<Publication>, Now)>,
    bytes: usize,
}

impl Backlog {
    fn keep(&mut self, received: Received<'_>, now: Now) {
        let copy = |it: Message<'_>| Publication { retain: it.retained, ..Publication::new(it.topic, it.payload) };
        self.received.push((received.map(copy), now));
        self.bytes += size_of::<(Publication, Now)>() + received.map_or(0, |it| it.topic.len() + it.payload.len());
    }

    fn is_full(&self) -> bool {
        self.bytes > MAX_KEPT_BYTES
    }
}

/// Listens for a while to learn which signals there are.
fn discover(args: &Args, listener: &mut Listener<'_>) -> Result<(Vec<Signal>, Backlog)> {
    let mut intake = Intake::new(&args.payload, &[], Some(args.period))?;
    let (mut backlog, mut first_value, mut is_explained) = (Backlog::default(), None, false);
    let silence = || format!("no message has come on {:?}; check --topic", args.topics);
    let mut warn_after = Some(args.listen);
    while let Some(now) = listener.listen(|received, now| {
        backlog.keep(received, now);
        let Some(message) = received else {
            intake.lose_sources();
            return Vec::new();
        };
        intake.take(message, now).requests.to_vec()
    })? {
        if !intake.unmatched_names().is_empty() {
            if now.uptime >= *first_value.get_or_insert(now.uptime) + args.listen || backlog.is_full() {
                break;
            }
        } else if backlog.is_full() {
            backlog = Backlog::default();
        } else if let Some(diagnosis) = intake.diagnosis().filter(|_| !is_explained) {
            log::warn!("{diagnosis}");
            is_explained = true;
        } else if warn_after.take_if(|warn_after| now.uptime >= *warn_after).is_some() && backlog.received.is_empty() {
            log::warn!("{}", silence());
        }
    }
    ensure!(!intake.unmatched_names().is_empty(), "nothing to record: {}", intake.diagnosis().unwrap_or_else(silence));
    Ok((columns::signals(intake.unmatched_names()), backlog))
}
