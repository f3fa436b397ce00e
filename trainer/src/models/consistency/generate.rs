//! Generates the specs of each signal's ranges and redundant relations.
//!
//! An attacker who fakes a signal must also control another signal of each of its relations: a hitting set. So find
//! the smallest such set, ban it, select another relation, and repeat while the remaining signals still predict.

use std::collections::HashSet;

use levee_shared::{Form, Tap, When};
use rayon::prelude::*;

use super::columns::Columns;
use super::control::ControlRules;
use super::select::{SPARSE, Selector, WIDE};
use super::shortlist::FeatureCatalogue;
use super::spec::CheckSpec;
use crate::certificate::smallest_hitting_set;
use crate::progress;

/// Specs with the same target, gate and taps would be fitted to the same check.
type Identity = (usize, Option<(usize, When)>, Vec<Tap>);

/// Never returns the same spec twice.
pub struct SpecGenerator<'a> {
    columns: &'a Columns,
    rows: &'a [usize],
    catalogue: FeatureCatalogue,
    generated: HashSet<Identity>,
}

impl<'a> SpecGenerator<'a> {
    pub fn new(columns: &'a Columns, rows: &'a [usize]) -> Self {
        Self { columns, rows, catalogue: FeatureCatalogue::new(columns, rows), generated: HashSet::new() }
    }

    /// For each signal: its ranges, up to `depth` relations that ignore its own past, and a third as many that use it.
    pub fn ranges_and_relations(&mut self, depth: usize) -> Vec<CheckSpec> {
        let control = ControlRules::new(self.columns, self.rows);
        let bar = progress::bar("choosing inputs", self.columns.columns.len());
        let for_signal = |signal: usize| {
            let form = if self.columns.columns[signal].is_idle { Form::Idle } else { Form::Range };
            let mut specs = vec![CheckSpec::new(form, signal)];
            if let Some(selector) = self.selector(signal, &[]) {
                specs.extend(redundant_relations(&selector, &[signal], depth));
                specs.extend(redundant_relations(&selector, &[], depth.div_ceil(3)));
                // Wide checks add detection, and count for little in a certificate.
                let wide = |banned| selector.choose(banned, WIDE);
                specs.extend([&[][..], &[signal]].into_iter().filter_map(wide));
                specs.extend(control.specs(signal, depth));
            }
            bar.inc(1);
            specs
        };
        let specs = (0..self.columns.columns.len()).into_par_iter().flat_map_iter(for_signal).collect();
        self.keep_new(specs)
    }

    /// For each signal of each group, relations that predict it without the group's other signals.
    pub fn relations_outside<'g>(&mut self, groups: impl Iterator<Item = &'g [usize]>) -> Vec<CheckSpec> {
        let mut wanted: Vec<_> = groups.flat_map(|group| group.iter().map(move |&signal| (signal, group))).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let choose = |(signal, group): (usize, &[usize])| {
            let others: Vec<_> = group.iter().copied().filter(|&other| other != signal).collect();
            let Some(selector) = self.selector(signal, &others) else { return Vec::new() };
            let kinds = [SPARSE, WIDE].into_iter().flat_map(|sparsity| [(group, sparsity), (&others, sparsity)]);
            kinds.filter_map(|(banned, sparsity)| selector.choose(banned, sparsity)).collect()
        };
        let specs = wanted.into_par_iter().flat_map_iter(choose).collect();
        self.keep_new(specs)
    }

    fn selector(&self, signal: usize, banned: &[usize]) -> Option<Selector<'a>> {
        let shortlist = self.catalogue.shortlist(signal, banned);
        (!shortlist.is_empty()).then(|| Selector::new(self.columns, self.rows, signal, &shortlist))
    }

    pub fn keep_new(&mut self, mut specs: Vec<CheckSpec>) -> Vec<CheckSpec> {
        specs.retain(|spec| {
            self.generated.insert((spec.target.signal, spec.gate.map(|gate| (gate.signal, gate.when)), spec.taps()))
        });
        specs
    }
}

fn redundant_relations(selector: &Selector<'_>, always_banned: &[usize], depth: usize) -> Vec<CheckSpec> {
    let mut specs: Vec<CheckSpec> = Vec::new();
    while specs.len() < depth {
        let supports: Vec<_> = specs.iter().map(CheckSpec::other_signals).collect();
        let Some(hitting_set) = smallest_hitting_set(&supports, depth) else { break };
        let Some(spec) = selector.choose(&[&hitting_set, always_banned].concat(), SPARSE) else { break };
        specs.push(spec);
    }
    specs
}
