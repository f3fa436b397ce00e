//! `levee replay`: publishes a file as a plant would.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use levee_agent::payload::{Encoder, Format};
use levee_history::{Column, History, Options, Survey, Table, Values, counted};
use levee_protocol::mqtt::{Broker, Client, Delivery, Session};
use levee_shared::{Kind, Signal, Time, Value};

/// Above this, `f32` loses the decimals that a totaliser grows by.
const LARGE_VALUE: f32 = 1e5;

#[derive(clap::Args)]
pub struct Args {
    /// History files or folders
    #[arg(required = true)]
    data: Vec<PathBuf>,
    #[command(flatten)]
    broker: Broker,
    /// The topic to publish on: for bare and umh the parent of each signal's, and for sparkplug GROUP/NODE
    #[arg(long)]
    topic: String,
    /// The form that messages take
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Play this many times faster than the history's own time [default: as fast as the broker takes it]
    #[arg(long, value_name = "FACTOR", value_parser = positive, conflicts_with = "rate")]
    speed: Option<f64>,
    /// Play this many rows a second
    #[arg(long, value_name = "ROWS", value_parser = positive)]
    rate: Option<f64>,
    /// Publish each row as it is, with no resampling [default: for zeek, and for a table with words and no times]
    #[arg(long)]
    rows: bool,
    #[command(flatten)]
    options: Options,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (1e-6..=1e12).contains(number)).ok_or("give a number above zero")
}

pub fn run(args: Args) -> Result<()> {
    let wants_rows = args.rows || args.format == Format::Zeek;
    let history = History::open(&args.data, &args.options.as_records_if(wants_rows))?;
    let table = (wants_rows || !history.is_timed()).then(|| history.table()).transpose()?;
    let has_words = |table: &Table| table.columns.iter().any(|column| matches!(column.values, Values::Texts { .. }));
    match table.filter(|table| wants_rows || has_words(table)) {
        Some(table) => publish_rows(&args, &table),
        None => publish_frames(&args, &history),
    }
}

fn publish_rows(args: &Args, table: &Table) -> Result<()> {
    ensure!(args.speed.is_none() || table.time_column.is_some(), "these rows have no times to speed up; use --rate");
    let (times, columns): (Vec<_>, Vec<_>) =
        table.columns.iter().partition(|column| Some(&column.name) == table.time_column.as_ref());
    let mut publisher = Publisher::connect(args, columns.iter().map(|column| column.name.clone()).collect())?;
    for row in 0..table.labels.len() {
        let time = times.first().and_then(|times| match cell(times, row) {
            Value::Number(count) => Time::from_unix(count),
            Value::Text(text) => text.parse().ok(),
            Value::Bad => None,
        });
        publisher.publish(time, &columns.iter().map(|column| cell(column, row)).collect::<Vec<_>>())?;
    }
    publisher.finish()
}

fn cell(column: &Column, row: usize) -> Value<'_> {
    match &column.values {
        Values::Numbers(numbers) if numbers[row].is_nan() => Value::Text("-"),
        Values::Numbers(numbers) => Value::Number(numbers[row]),
        Values::Texts { words, codes } => Value::Text(&words[codes[row] as usize]),
    }
}

fn publish_frames(args: &Args, history: &History) -> Result<()> {
    if args.format == Format::Bare && args.speed != Some(1.0) {
        log::warn!("bare values carry no time, so only --speed 1 gives a detector the history's own frames");
    }
    let mut survey = history.survey()?;
    // A short file may not show that a large value is a totaliser.
    let is_large = |signal: &&mut Signal| signal.kind == Kind::Analog && signal.max > LARGE_VALUE;
    survey.signals.iter_mut().filter(is_large).for_each(|signal| signal.kind = Kind::Counter);
    let mut totals = Totals::read(history, &survey)?;
    let mut publisher = Publisher::connect(args, survey.signals.iter().map(|signal| signal.name.clone()).collect())?;
    history.for_each_frame(&survey.signals, Some(survey.period), |frame, _| {
        if frame.skipped > 0 {
            publisher.send_death()?;
        }
        let value = |(position, (signal, &value)): (usize, (_, &f32))| match signal {
            &Signal { kind: Kind::Counter, .. } => Value::Number(totals.next(position, value)),
            signal => to_wire_value(signal, value),
        };
        let values: Vec<_> = survey.signals.iter().zip(frame.values).enumerate().map(value).collect();
        publisher.publish(Some(frame.time), &values)
    })?;
    publisher.finish()
}

/// A frame's value as the plant would publish it.
fn to_wire_value(signal: &Signal, value: f32) -> Value<'_> {
    match signal.kind {
        _ if value.is_nan() => Value::Bad,
        Kind::Category => signal.states.get(value as usize).map_or(Value::Bad, |state| Value::Text(state)),
        _ => Value::Number(shortest_decimal(value)),
    }
}

/// Widens by way of the shortest decimal form, to give 0.73 and not 0.7300000190734863.
fn shortest_decimal(value: f32) -> f64 {
    zmij::Buffer::new().format(value).parse().unwrap_or(value.into())
}

/// Rebuilds counters' totals: a frame holds a counter's increase, but a plant sends its total.
struct Totals {
    /// The totals of each frame's counters in turn, rounded to `f32`.
    rounded: std::vec::IntoIter<f32>,
    latest: Vec<f64>,
}

impl Totals {
    fn read(history: &History, survey: &Survey) -> Result<Self> {
        let (mut signals, mut rounded) = (survey.signals.clone(), Vec::new());
        let counters: Vec<_> = (0..signals.len()).filter(|&signal| signals[signal].kind == Kind::Counter).collect();
        if !counters.is_empty() {
            counters.iter().for_each(|&counter| signals[counter].kind = Kind::Analog);
            history.for_each_frame(&signals, Some(survey.period), |frame, _| {
                rounded.extend(counters.iter().map(|&counter| frame.values[counter]));
                Ok(())
            })?;
        }
        Ok(Self { rounded: rounded.into_iter(), latest: vec![f64::NAN; signals.len()] })
    }

    /// Sums the increases in `f64`, since a large total in `f32` loses digits. After a gap, restarts from the file.
    fn next(&mut self, signal: usize, increase: f32) -> f64 {
        let rounded = self.rounded.next().unwrap_or(f32::NAN);
        let summed = self.latest[signal] + shortest_decimal(increase);
        self.latest[signal] = if summed.is_nan() { shortest_decimal(rounded) } else { summed };
        self.latest[signal]
    }
}

struct Publisher<'a> {
    args: &'a Args,
    client: Client,
    encoder: Encoder,
    rows: u64,
    /// When the first row was published, and its timestamp.
    start: Option<(Instant, Option<Time>)>,
}

impl<'a> Publisher<'a> {
    fn connect(args: &'a Args, names: Vec<String>) -> Result<Self> {
        let encoder = Encoder::new(args.format, &args.topic, names)?;
        let client = Client::connect(&args.broker, &Session::transient(&args.broker, "replay"))?;
        log::info!("publishing for `levee-agent run --format {} --topic '{}'`", args.format, encoder.filter());
        Ok(Self { args, client, encoder, rows: 0, start: None })
    }

    fn publish(&mut self, time: Option<Time>, values: &[Value<'_>]) -> Result<()> {
        self.wait_for(time)?;
        for message in self.encoder.encode(time, values)? {
            self.client.send(&message.topic, &message.payload, Delivery::AtLeastOnce)?;
        }
        self.rows += 1;
        Ok(())
    }

    fn wait_for(&mut self, time: Option<Time>) -> Result<()> {
        let (started, first) = *self.start.get_or_insert_with(|| (Instant::now(), time));
        let seconds = match (self.args.rate, self.args.speed, time.zip(first)) {
            (Some(rate), ..) => self.rows as f64 / rate,
            (_, Some(speed), Some((time, first))) => time.since(first).as_secs_f64() / speed,
            _ => return Ok(()),
        };
        let due = Duration::try_from_secs_f64(seconds)?;
        while let Some(wait) = due.checked_sub(started.elapsed()) {
            // A socket's timeout is too coarse for the last 100 ms.
            match wait.checked_sub(Duration::from_millis(100)) {
                Some(wait) => self.client.poll(wait.min(Duration::from_secs(1)), |_| {})?,
                None => std::thread::sleep(wait),
            }
        }
        Ok(())
    }

    /// Publishes the death certificate of a Sparkplug node. Other formats have none.
    fn send_death(&mut self) -> Result<()> {
        let Some(death) = self.encoder.leave() else { return Ok(()) };
        self.client.send(&death.topic, &death.payload, Delivery::AtLeastOnce)
    }

    fn finish(mut self) -> Result<()> {
        self.send_death()?;
        self.client.finish()?;
        log::info!("published {}", counted(self.rows, "row"));
        Ok(())
    }
}
