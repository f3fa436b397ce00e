//! Chooses and runs the attacks that suit the kind of model, and collects their findings.

use anyhow::{Result, ensure};
use levee_history::{Frames, find_signals};
use levee_onnx::{Graph, Model, ModelFile};
use levee_shared::Manifest;

use super::Args;
use super::findings::{Findings, Level, Takeover};
use crate::attack::episodes::{self, Attacker, HeldSignals};
use crate::attack::ramp::slow_ramps;
use crate::attack::rows::{Budget, Campaign, Limits, Method, Plan};
use crate::attack::{AttackResult, ScoredRecording};
use crate::config;

const COUNTS: [usize; 5] = [1, 2, 5, 10, usize::MAX];
const SCALES: [f32; 4] = [0.01, 0.1, 0.5, 1.0];
const NOT_FLOWS: &str = "--budget and --limits are for a classifier of network flows; \
                         if this is one, name the sender's fields under [columns] in --limits";

/// The findings, and the frames as the last and strongest attacker left them.
pub fn run(args: &Args, file: &ModelFile, model: &Model, before: &ScoredRecording) -> Result<(Findings, Frames)> {
    let signals = &file.manifest.signals;
    let group = find_group(&args.group, &file.manifest)?;
    let findings = Findings { reach: args.reach, ..Findings::new(&file.manifest, args.method, before) };
    let mut scenario = Scenario { args, file, before, group, findings, concealed: Frames::default() };
    let budget = args.limits.as_deref().map(config::read).transpose()?.unwrap_or_default();
    if file.manifest.is_classifier() && Limits::for_rows(signals, &budget)?.is_flow() {
        scenario.on_flows(&budget)?;
    } else {
        ensure!(args.budget.is_empty() && args.limits.is_none(), NOT_FLOWS);
        if matches!(file.graph, Graph::Checks(_)) { scenario.on_checks(model)? } else { scenario.on_rows()? }
    }
    Ok((scenario.findings, scenario.concealed))
}

/// `names` are of signals, or of the plant file's groups.
fn find_group(names: &[String], manifest: &Manifest) -> Result<Option<Vec<usize>>> {
    let members = |name: &String| match manifest.groups.get(name) {
        Some(members) => members.iter().map(|&signal| manifest.signals[signal].name.clone()).collect(),
        None => vec![name.clone()],
    };
    let group = find_signals(&Vec::from_iter(names.iter().flat_map(members)), &manifest.signals)?;
    Ok((!group.is_empty()).then_some(group))
}

struct Scenario<'a> {
    args: &'a Args,
    file: &'a ModelFile,
    before: &'a ScoredRecording,
    group: Option<Vec<usize>>,
    findings: Findings,
    concealed: Frames,
}

impl Scenario<'_> {
    /// The consistency model, with its lags and evidence, is attacked a whole episode at a time.
    fn on_checks(&mut self, model: &Model) -> Result<()> {
        ensure!(
            self.args.method == Method::Default,
            "a consistency model is attacked with every method at once; leave out --method"
        );
        ensure!(self.args.reach.is_none(), "--reach is for autoencoders and classifiers");
        let limits = self.narrowed(Limits::in_range(&self.file.manifest.signals))?;
        let counts = self.counts(&limits, &COUNTS);
        let attacker = |&count: &usize| self.group.clone().map_or(Attacker::Best(count), Attacker::Group);
        let attackers: Vec<_> = counts.iter().map(attacker).collect();
        let found = episodes::attack(model, &self.file.graph, &self.before.frames, &attackers, self.args.seed)?;
        for (count, found) in counts.into_iter().zip(found) {
            let outcome = AttackResult::confirm(model, self.before, found.frames, |_, _| 0.0)?;
            let takeover = |episode: &HeldSignals| Takeover {
                method: Some(episode.method),
                ..Takeover::new(&self.file.manifest, self.before, &outcome, episode.frames.clone(), &episode.signals)
            };
            let episodes = found.episodes.iter().map(takeover).collect();
            self.findings.whole_episodes.push(Level::of_episodes(count, &outcome, episodes));
            self.concealed = outcome.concealed;
        }
        if self.group.is_none() {
            self.on_groups(model)?;
        }
        self.findings.slow_ramps = slow_ramps(model, &self.before.frames, &limits.signals())?;
        Ok(())
    }

    /// Each group of the plant file in turn is taken over.
    fn on_groups(&mut self, model: &Model) -> Result<()> {
        for (name, signals) in &self.file.manifest.groups {
            let attacker = [Attacker::Group(signals.clone())];
            for found in episodes::attack(model, &self.file.graph, &self.before.frames, &attacker, self.args.seed)? {
                let outcome = AttackResult::confirm(model, self.before, found.frames, |_, _| 0.0)?;
                let level = Level::of_episodes(signals.len(), &outcome, Vec::new());
                self.findings.groups.push(Level { group: Some(name.clone()), ..level });
            }
        }
        Ok(())
    }

    fn on_rows(&mut self) -> Result<()> {
        let manifest = &self.file.manifest;
        let mut limits = self.narrowed(Limits::in_range(&manifest.signals))?;
        if let Some(reach) = self.args.reach {
            limits = limits.within(reach);
            ensure!(!limits.signals().is_empty(), "--reach moves numbers, and the attacker's signals are all states");
        }
        let counts = self.counts(&limits, &COUNTS);
        let campaign = Campaign::new(self.file, self.before.frames.clone())?;
        for (&count, outcome) in counts.iter().zip(campaign.by_signals(&limits, &counts, &self.plan())?) {
            self.record(count, None, outcome);
        }
        if !manifest.is_classifier() && self.args.method == Method::Default {
            // An attacker who holds every signal has no set to choose.
            let counts = &counts[..counts.partition_point(|&count| count < limits.signals().len())];
            for (&count, fixed) in counts.iter().zip(campaign.by_episode(&limits, counts)?) {
                let episodes = self.before.frames.episodes().into_iter().zip(&fixed.signals);
                let episodes = episodes
                    .map(|(frames, signals)| Takeover::new(manifest, self.before, &fixed.outcome, frames, signals));
                self.findings.whole_episodes.push(Level::of_episodes(count, &fixed.outcome, episodes.collect()));
            }
        }
        Ok(())
    }

    /// Either the budget or the number of signals varies.
    fn on_flows(&mut self, budget: &Budget) -> Result<()> {
        ensure!(
            self.args.reach.is_none(),
            "this model is of network flows, whose attacker has a --budget and no --reach"
        );
        let by_signals = self.args.signals.len() > 1;
        let mut scales = self.args.budget.clone();
        if scales.is_empty() {
            scales.extend(if by_signals { &[1.0][..] } else { &SCALES[..] });
        }
        scales.sort_by(f32::total_cmp);
        scales.dedup();
        ensure!(!by_signals || scales.len() == 1, "give several values to --signals or to --budget, not to both");
        let signals = &self.file.manifest.signals;
        let limits = scales.iter().map(|&scale| self.narrowed(Limits::for_rows(signals, &budget.scaled(scale))?));
        let limits = limits.collect::<Result<Vec<_>>>()?;
        let names = limits[0].signals().into_iter().map(|signal| signals[signal].name.as_str());
        log::info!("the attacker may only add to {}", names.collect::<Vec<_>>().join(", "));

        let counts = self.counts(&limits[0], &[usize::MAX]);
        let campaign = Campaign::new(self.file, self.before.frames.clone())?;
        let outcomes = match counts[..] {
            [count] => campaign.by_limits(&limits, count, &self.plan())?,
            _ => campaign.by_signals(&limits[0], &counts, &self.plan())?,
        };
        for ((&count, &scale), outcome) in counts.iter().cycle().zip(scales.iter().cycle()).zip(outcomes) {
            self.record(count, Some(scale), outcome);
        }
        Ok(())
    }

    fn record(&mut self, count: usize, budget: Option<f32>, outcome: AttackResult) {
        let attacks_caught = self.file.manifest.period.map(|_| outcome.caught);
        self.findings.each_row.push(Level { budget, attacks_caught, ..Level::of_rows(count, &outcome) });
        self.concealed = outcome.concealed;
    }

    fn plan(&self) -> Plan {
        Plan { method: self.args.method, seed: self.args.seed, ..Plan::default() }
    }

    fn narrowed(&self, limits: Limits) -> Result<Limits> {
        let Some(group) = &self.group else { return Ok(limits) };
        let settable = limits.signals();
        for &signal in group {
            let name = &self.file.manifest.signals[signal].name;
            ensure!(
                settable.contains(&signal),
                "the sender of a flow cannot set {name}, only its own bytes, packets and time"
            );
        }
        Ok(limits.only(group))
    }

    /// The numbers of signals to report on, ascending, and capped at the number that the attacker can set.
    fn counts(&self, limits: &Limits, usual: &[usize]) -> Vec<usize> {
        let usual = if self.group.is_some() { &[usize::MAX] } else { usual };
        let asked = if self.args.signals.is_empty() { usual } else { &self.args.signals };
        let most = limits.signals().len();
        let mut counts: Vec<_> = asked.iter().map(|&count| count.min(most)).collect();
        counts.sort_unstable();
        counts.dedup();
        counts
    }
}
