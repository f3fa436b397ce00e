//! One check in words.

use std::time::Duration;

use levee_onnx::checks::{Checks, Evaluation, Net};
use levee_shared::words::spell_duration;
use levee_shared::{Band, Check, Cusum, Dwell, Evidence, Form, Manifest, Signal, Tap, When};

use super::Statement;

/// In frames: a limit on a spell that is longer than this is none.
const UNLIMITED_SPELL: f32 = 1e9;

/// A check with its network, to be read in the signals' own units.
pub struct Reader<'a> {
    pub check: &'a Check,
    pub target: usize,
    net: &'a Net,
    manifest: &'a Manifest,
    graph: &'a Checks,
}

impl<'a> Reader<'a> {
    pub fn new(index: usize, manifest: &'a Manifest, graph: &'a Checks) -> Option<Self> {
        let check = &manifest.checks[index];
        Some(Self { check, target: check.target?, net: graph.nets.get(index)?, manifest, graph })
    }

    /// Lower for a check that is tight and reads few signals, and so says most.
    pub fn looseness(&self) -> f32 {
        let width = self.check.evidence.cusum().map_or(0.0, |rule| rule.bands[0].width().max(rule.bands[1].width()));
        width * self.check.support.len() as f32
    }

    /// For two checks on a switch: the same level, the same way, and bands that hold each other's centre.
    pub fn has_the_set_point_of(&self, other: &Self) -> bool {
        let way = |reader: &Self| (reader.target, reader.check.gate.map(|gate| gate.when));
        let bands =
            self.check.evidence.cusum().zip(other.check.evidence.cusum()).map(|(a, b)| (a.bands[1], b.bands[1]));
        way(self) == way(other) && bands.is_some_and(|(a, b)| a.excess(b.centre) < 0.0 && b.excess(a.centre) < 0.0)
    }

    pub fn statement(&self) -> Statement {
        let name = self.signal().title();
        let (text, miss) = match (&self.check.evidence, self.check.form) {
            (Evidence::Dwell(rule), _) => self.times(rule),
            (Evidence::Instant { .. }, _) => (format!("{name} is as training saw it"), String::new()),
            (_, Form::Rule) => (self.check.rule.iter().map(|rule| &*rule.text).collect(), String::new()),
            (Evidence::Cumulative(rule), Form::Range | Form::Idle) => self.range(rule),
            (Evidence::Cumulative(rule), Form::Step) => {
                let step = self.amount(rule.bands[0].edges[1]);
                (format!("{name} stays within {step} of its recent level"), "a smaller step, or a slow ramp".into())
            }
            (Evidence::Cumulative(rule), _) => (self.equation(rule), self.tolerance(rule)),
        };
        Statement { text, miss }
    }

    fn signal(&self) -> &'a Signal {
        &self.manifest.signals[self.target]
    }

    fn position(&self, tap: Tap) -> usize {
        tap.position(self.manifest.window, self.manifest.signals.len())
    }

    fn amount(&self, residual: f32) -> String {
        let (signal, amount) = (self.signal(), residual * self.check.scale);
        let is_too_fine = signal.round(amount) == 0.0 || signal.is_discrete();
        if is_too_fine {
            format!("{} {}", significant(amount), signal.about.unit).trim_end().into()
        } else {
            signal.spell_amount(amount)
        }
    }

    /// For a check whose output is only its target: the value at which it gives `output`.
    fn value_at(&self, output: f32) -> f32 {
        (output - self.net.bias) * self.check.scale + self.graph.shift[self.position(Tap::now(self.target))]
    }

    fn between(&self, band: &Band) -> String {
        let (signal, [low, high]) = (self.signal(), band.edges.map(|edge| self.value_at(edge)));
        let [low, high] =
            if signal.is_discrete() { [low.ceil().max(signal.min), high.floor().min(signal.max)] } else { [low, high] };
        let [low, high] = [low, high].map(|value| signal.spell(value));
        if low == high { low } else { format!("from {low} to {high}") }
    }

    fn range(&self, rule: &Cusum) -> (String, String) {
        let (name, [off, on]) = (self.signal().title(), rule.bands.each_ref().map(|band| self.between(band)));
        let text = match self.check.gate.map(|gate| &self.manifest.signals[gate.signal].name) {
            Some(gate) => format!("{name} is {on} while {gate} is on, and {off} while it is off"),
            None if rule.drift.is_fixed() => format!("{name} is {off}"),
            None => format!("{name} is {off}, a range that follows its drift"),
        };
        (text, "any wrong value inside that".into())
    }

    /// The tangent at the signals' means, where the network is not linear.
    fn equation(&self, rule: &Cusum) -> String {
        let (mut evaluation, means) =
            (Evaluation::default(), vec![0.0; self.net.taps.iter().max().map_or(0, |last| last + 1)]);
        evaluation.run([(self.net, &means[..])].into_iter());
        let (at_means, slope) = (evaluation.output(0), |tap| evaluation.slope(0, self.net, tap));
        let weight = |tap: usize| slope(tap) * self.graph.gain[self.net.taps[tap]];
        let own = self.net.taps.iter().position(|&tap| tap == self.position(Tap::now(self.target))).map_or(1.0, weight);
        let (mut terms, mut constant) = (String::new(), (rule.bands[0].centre - at_means) / own);
        let (signals, period) = (&self.manifest.signals, self.manifest.period.unwrap_or_default());
        for (index, &position) in self.net.taps.iter().enumerate() {
            let (signal, lag) =
                (&signals[position % signals.len()], self.manifest.window - 1 - position / signals.len());
            let coefficient = -weight(index) / own;
            constant -= coefficient * self.graph.shift[position];
            if position != self.position(Tap::now(self.target)) && coefficient != 0.0 {
                let ago = if lag > 0 { format!("[-{}]", spell_duration(period * lag as u32)) } else { String::new() };
                terms += &format!(
                    " {} {} × {}{ago}",
                    if coefficient < 0.0 { '-' } else { '+' },
                    significant(coefficient.abs()),
                    signal.name
                );
            }
        }
        let curve = if self.net.hidden.is_some() { ", and a learnt curve" } else { "" };
        format!("{} ≈ {}{terms}{curve}", self.signal().name, significant(constant))
    }

    fn tolerance(&self, rule: &Cusum) -> String {
        let half_width = rule.bands[0].width().max(rule.bands[1].width()) / 2.0;
        let mut miss = format!("an error under {}", self.amount(half_width));
        if rule.smoothing > 0.0 && rule.ewma_limit < 1.0 {
            let each = if self.check.form == Form::Balance { " a frame" } else { "" };
            miss += &format!(", or a lasting one under {}{each}", self.amount(rule.ewma_limit * half_width));
        }
        let reads_own_past = self.check.support.iter().any(|tap| tap.signal == self.target && tap.lag > 0);
        miss + match (reads_own_past, rule.drift.is_fixed()) {
            (true, _) => "; a steady offset, except as it begins and ends",
            (false, false) => "; slow drift, which is an advisory",
            (false, true) => "",
        }
    }

    fn times(&self, rule: &Dwell) -> (String, String) {
        let (signal, period) = (self.signal(), self.manifest.period.unwrap_or_default());
        let time = |frames: f32| {
            spell_duration(Duration::from_secs_f64((period.as_secs_f64() * f64::from(frames.floor())).min(1e12)))
        };
        if !signal.is_discrete() {
            let rests =
                rule.states.iter().map(|state| format!(", except at {}", signal.spell(self.value_at(state.value))));
            let text = format!(
                "{} changes at least every {}{}",
                signal.title(),
                time(rule.max_frames),
                rests.collect::<String>()
            );
            return (text, "a shorter freeze, or one with noise added".into());
        }
        let mut parts = Vec::new();
        for state in &rule.states {
            let name = signal.spell(self.value_at(state.value));
            parts.extend((state.min_frames >= 2.0).then(|| format!("{name} for at least {}", time(state.min_frames))));
            parts.extend(
                (state.max_frames < UNLIMITED_SPELL).then(|| format!("{name} for at most {}", time(state.max_frames))),
            );
            let next = state.never_next.iter().filter_map(|&next| rule.states.get(next));
            parts.extend(
                next.map(|next| format!("never {} straight after {name}", signal.spell(self.value_at(next.value)))),
            );
        }
        let limits = if parts.is_empty() { "in each state for any time".into() } else { parts.join(", ") };
        (format!("{} is {limits}", signal.title()), "a wrong switch at a usual time".into())
    }
}

/// From the checks on one level at the switching of one signal.
pub fn control_rule(mut readers: Vec<Reader<'_>>) -> Statement {
    readers.sort_by_key(|reader| reader.check.gate.is_some_and(|gate| gate.when == When::Stops));
    let (mut clauses, mut ranges, mut subject) = (Vec::new(), Vec::new(), String::new());
    for reader in &readers {
        let Some((gate, rule)) = reader.check.gate.zip(reader.check.evidence.cusum()) else { continue };
        let (level, verb) = (reader.signal(), if gate.when == When::Starts { "start" } else { "stop" });
        let name = if clauses.is_empty() { level.title() } else { "it".into() };
        subject = reader.manifest.signals[gate.signal].title();
        clauses.push(format!("{verb}s when {name} reaches {}", level.spell(reader.value_at(rule.bands[1].centre))));
        ranges.push(format!("a {verb} {}", reader.between(&rule.bands[1])));
    }
    Statement { text: format!("{subject} {}", clauses.join(", and ")), miss: ranges.join(", or ") }
}

/// To three digits, without an exponent.
fn significant(number: f32) -> String {
    let decimals = (2.0 - number.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    if number == 0.0 { "0".into() } else { format!("{number:.decimals$}") }
}
