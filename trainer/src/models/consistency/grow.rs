//! Covers each signal with checks that have different witnesses.
//!
//! An attacker who fakes a signal must also hold a witness in each of its checks. So find the
//! cheapest such set, as a certificate would, ban it, fit another check, and repeat for as long as
//! the physics offers one.

use std::collections::HashSet;

use levee_shared::{Form, Tap, When};
use rayon::prelude::*;

use super::columns::Columns;
use super::control::ControlRules;
use super::select::{Breadth, Selector};
use super::shortlist::Catalogue;
use super::spec::CheckSpec;
use crate::certificate::smallest_hitting_set;
use crate::progress;

/// Specs with the same target, gate and taps would be fitted to the same check.
type Identity = (usize, Option<(usize, When)>, Vec<Tap>);

/// Offers each spec once.
pub struct Grower<'a> {
    columns: &'a Columns,
    rows: &'a [usize],
    catalogue: Catalogue,
    offered: HashSet<Identity>,
}

impl<'a> Grower<'a> {
    pub fn new(columns: &'a Columns, rows: &'a [usize]) -> Self {
        Self { columns, rows, catalogue: Catalogue::new(columns, rows), offered: HashSet::new() }
    }

    /// Up to `depth` checks a signal that ignore its past, fewer that use it, and its ranges.
    pub fn cover(&mut self, depth: usize) -> Vec<CheckSpec> {
        let control = ControlRules::new(self.columns, self.rows);
        let bar = progress::bar("choosing inputs", self.columns.columns.len());
        let cover = |signal: usize| {
            let form = if self.columns.columns[signal].is_idle { Form::Idle } else { Form::Range };
            let mut specs = vec![CheckSpec { form, ..CheckSpec::range(signal, None) }];
            if let Some(selector) = self.selector(signal, &[]) {
                specs.extend(grow(&selector, &[signal], depth));
                specs.extend(grow(&selector, &[], depth.div_ceil(3)));
                // Wide checks add detection, and count for little in a certificate.
                let wide = |banned| selector.choose(banned, Breadth::Wide);
                specs.extend([&[][..], &[signal]].into_iter().filter_map(wide));
                specs.extend(control.specs(signal, depth));
            }
            bar.inc(1);
            specs
        };
        let specs = (0..self.columns.columns.len()).into_par_iter().flat_map_iter(cover).collect();
        self.keep_new(specs)
    }

    /// For each signal of each group, checks whose witnesses are all outside that group.
    pub fn witness_from_outside<'g>(&mut self, groups: impl Iterator<Item = &'g [usize]>) -> Vec<CheckSpec> {
        let mut wanted: Vec<_> = groups.flat_map(|group| group.iter().map(move |&signal| (signal, group))).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let choose = |(signal, group): (usize, &[usize])| {
            let others: Vec<_> = group.iter().copied().filter(|&other| other != signal).collect();
            let Some(selector) = self.selector(signal, &others) else { return Vec::new() };
            let kinds =
                [Breadth::Sparse, Breadth::Wide].into_iter().flat_map(|breadth| [(group, breadth), (&others, breadth)]);
            kinds.filter_map(|(banned, breadth)| selector.choose(banned, breadth)).collect()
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
            self.offered.insert((spec.target.signal, spec.gate.map(|gate| (gate.signal, gate.when)), spec.taps()))
        });
        specs
    }
}

fn grow(selector: &Selector<'_>, always_banned: &[usize], depth: usize) -> Vec<CheckSpec> {
    let mut specs: Vec<CheckSpec> = Vec::new();
    while specs.len() < depth {
        let witnesses: Vec<_> = specs.iter().map(CheckSpec::witnesses).collect();
        let Some(cheapest) = smallest_hitting_set(&witnesses, depth) else { break };
        let Some(spec) = selector.choose(&[&cheapest, always_banned].concat(), Breadth::Sparse) else { break };
        specs.push(spec);
    }
    specs
}
