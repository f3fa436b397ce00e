//! Puts one check into words, in the signals' own units.
//!
//! A relation's network `f` is linearised at the training means `μ`, where its slopes are `w`. Setting the output to
//! the band's centre `c` and solving for the target `t` gives the equation that is shown:
//! `x_t ≈ μ_t + (c − f(μ)) / w_t − Σ (w_i / w_t) (x_i − μ_i)`, summed over the other inputs.

use std::time::Duration;

use levee_onnx::checks::{Checks, Net, NetEvaluator};
use levee_shared::words::{format_duration, list};
use levee_shared::{Band, Check, Cusum, Dwell, Evidence, Form, Manifest, Signal, Tap, When};

use super::Statement;

/// A maximum dwell time of this many frames or more means no limit.
const UNLIMITED_DWELL: f32 = 1e9;

/// A check together with its network.
pub struct CheckView<'a> {
    pub check: &'a Check,
    pub target: usize,
    net: &'a Net,
    manifest: &'a Manifest,
    graph: &'a Checks,
}

impl<'a> CheckView<'a> {
    pub fn new(index: usize, manifest: &'a Manifest, graph: &'a Checks) -> Option<Self> {
        let check = &manifest.checks[index];
        Some(Self { check, target: check.target?, net: graph.nets.get(index)?, manifest, graph })
    }

    /// The band's width times the size of the support: lowest for the most informative check.
    pub fn looseness(&self) -> f32 {
        let width = self.check.evidence.cusum().map_or(0.0, |rule| rule.bands[0].width().max(rule.bands[1].width()));
        width * self.check.support.len() as f32
    }

    /// Whether two switching rules have the same target and direction, and bands that contain each other's centre.
    pub fn has_same_set_point(&self, other: &Self) -> bool {
        let switching = |view: &Self| (view.target, view.check.gate.map(|gate| gate.when));
        let bands =
            self.check.evidence.cusum().zip(other.check.evidence.cusum()).map(|(a, b)| (a.bands[1], b.bands[1]));
        switching(self) == switching(other)
            && bands.is_some_and(|(a, b)| a.excess(b.centre) < 0.0 && b.excess(a.centre) < 0.0)
    }

    pub fn statement(&self) -> Statement {
        let name = self.signal().title();
        let (text, miss) = match (&self.check.evidence, self.check.form) {
            (Evidence::Dwell(rule), _) => self.dwell_times(rule),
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
            signal.format_amount(amount)
        }
    }

    /// For a check whose network reads only the target: the target's value at which the network gives `output`.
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

    /// The relation solved for its target, as in the module's doc.
    fn equation(&self, rule: &Cusum) -> String {
        let (taps, signals) = (&self.net.taps, &self.manifest.signals);
        let period = self.manifest.period.unwrap_or_default();
        let standardised_means = vec![0.0; taps.iter().max().map_or(0, |last| last + 1)];
        let mut evaluation = NetEvaluator::default();
        evaluation.run([(self.net, &standardised_means[..])].into_iter());
        let slope = |tap: usize| evaluation.slope(0, self.net, tap) * self.graph.gain[taps[tap]];
        let target = self.position(Tap::now(self.target));
        let target_slope = taps.iter().position(|&position| position == target).map_or(1.0, slope);
        let mut constant = (rule.bands[0].centre - evaluation.output(0)) / target_slope;
        let mut terms = String::new();
        for (tap, &position) in taps.iter().enumerate() {
            let coefficient = -slope(tap) / target_slope;
            constant -= coefficient * self.graph.shift[position];
            if position != target && coefficient != 0.0 {
                let name = &signals[position % signals.len()].name;
                let lag = self.manifest.window - 1 - position / signals.len();
                let ago = if lag > 0 { format!("[-{}]", format_duration(period * lag as u32)) } else { String::new() };
                let sign = if coefficient < 0.0 { '-' } else { '+' };
                terms += &format!(" {sign} {} × {name}{ago}", significant(coefficient.abs()));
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

    fn dwell_times(&self, rule: &Dwell) -> (String, String) {
        let (signal, period) = (self.signal(), self.manifest.period.unwrap_or_default());
        let time = |frames: f32| {
            format_duration(Duration::from_secs_f64((period.as_secs_f64() * f64::from(frames.floor())).min(1e12)))
        };
        let spell = |output: f32| signal.spell(self.value_at(output));
        if !signal.is_discrete() {
            let mut text = format!("{} changes at least every {}", signal.title(), time(rule.max_frames));
            if !rule.states.is_empty() {
                text += &format!(", except at {}", list(rule.states.iter().map(|state| spell(state.value))));
            }
            return (text, "a shorter freeze, or one with noise added".into());
        }
        let mut parts = Vec::new();
        for state in &rule.states {
            let (name, min, max) = (spell(state.value), state.min_frames, state.max_frames);
            parts.extend((min >= 2.0).then(|| format!("{name} for at least {}", time(min))));
            parts.extend((max < UNLIMITED_DWELL).then(|| format!("{name} for at most {}", time(max))));
            for next in state.never_next.iter().filter_map(|&next| rule.states.get(next)) {
                parts.push(format!("never {} straight after {name}", spell(next.value)));
            }
        }
        let limits = if parts.is_empty() { "in each state for any time".into() } else { parts.join(", ") };
        (format!("{} is {limits}", signal.title()), "a wrong switch at a usual time".into())
    }
}

/// One sentence from the switching rules that share a level and a switching signal.
pub fn control_rule(mut views: Vec<CheckView<'_>>) -> Statement {
    views.sort_by_key(|view| view.check.gate.is_some_and(|gate| gate.when == When::Stops));
    let (mut clauses, mut ranges, mut subject) = (Vec::new(), Vec::new(), String::new());
    for view in &views {
        let Some((gate, rule)) = view.check.gate.zip(view.check.evidence.cusum()) else { continue };
        let (level, verb) = (view.signal(), if gate.when == When::Starts { "start" } else { "stop" });
        let name = if clauses.is_empty() { level.title() } else { "it".into() };
        subject = view.manifest.signals[gate.signal].title();
        clauses.push(format!("{verb}s when {name} reaches {}", level.spell(view.value_at(rule.bands[1].centre))));
        ranges.push(format!("a {verb} {}", view.between(&rule.bands[1])));
    }
    Statement { text: format!("{subject} {}", clauses.join(", and ")), miss: ranges.join(", or ") }
}

/// Formats to three significant digits, without an exponent.
fn significant(number: f32) -> String {
    let decimals = (2.0 - number.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    if number == 0.0 { "0".into() } else { format!("{number:.decimals$}") }
}
