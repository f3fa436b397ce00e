//! How a classifier does on hosts that it has never seen.
//!
//! A host's flows resemble each other, so holding out rows at random is optimistic. Here the hosts are cut into two
//! halves, and each half is judged by a model of the other.

use std::cmp::Reverse;

use anyhow::Result;
use levee_history::{Label, Table, Values};
use levee_onnx::Model;

use super::role::Role;
use super::{Codebook, Setup, fit, measure};
use crate::metrics::{Confusion, share};
use crate::models::TrainingSet;

/// For each row, a number for its first address, which in a flow log is the sender's. Empty if it has none.
pub fn of(table: &Table) -> Vec<u32> {
    let hosts = table.columns.iter().find_map(|column| match &column.values {
        Values::Texts { codes, .. } if Role::of(column, &table.labels) == Some(Role::Address) => Some(codes.clone()),
        _ => None,
    });
    hosts.unwrap_or_default()
}

/// A half is left out if the other lacks a class to learn from.
pub fn cross_validate(data: &TrainingSet, setup: Setup<'_>) -> Result<Confusion> {
    let (halves, mut total) = (halves(&data.hosts, &data.frames.labels), Confusion::default());
    for [learnt, judged] in [[0, 1], [1, 0]] {
        let [mut training, mut test] = [learnt, judged].map(|half| data.frames.select(halves[half].iter().copied()));
        if !test.is_empty() && [Label::Normal, Label::Attack].iter().all(|label| training.labels.contains(label)) {
            let codebook = Codebook::fit(&data.signals, &mut training, setup.settings.encoding);
            codebook.apply(&mut test);
            total += measure(&Model::new(&fit(&codebook.signals, &training, setup)?)?, &test)?;
        }
    }
    Ok(total)
}

/// The labelled rows of each half. The busiest host goes first, each to the half that has less of its classes.
fn halves(hosts: &[u32], labels: &[Label]) -> [Vec<usize>; 2] {
    let class = |row: usize| usize::from(labels[row] == Label::Attack);
    let mut rows: Vec<_> = (0..hosts.len()).filter(|&row| labels[row] != Label::Unknown).collect();
    let count = |rows: &[usize]| [0, 1].map(|wanted| rows.iter().filter(|&&row| class(row) == wanted).count());
    let totals = count(&rows);
    rows.sort_by_key(|&row| hosts[row]);
    let mut by_host: Vec<_> = rows.chunk_by(|&a, &b| hosts[a] == hosts[b]).collect();
    by_host.sort_by_key(|rows| Reverse(rows.len()));

    let (mut halves, mut loads) = ([Vec::new(), Vec::new()], [[0.0; 2]; 2]);
    for rows in by_host {
        let counts = count(rows);
        let shares = [0, 1].map(|class| share(counts[class], totals[class]));
        let overlap = |load: [f64; 2]| load[0] * shares[0] + load[1] * shares[1];
        let half = usize::from(overlap(loads[1]) < overlap(loads[0]));
        halves[half].extend(rows);
        loads[half] = [0, 1].map(|class| loads[half][class] + shares[class]);
    }
    halves
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_is_in_one_half_and_each_half_has_both_classes() {
        let hosts = [0, 0, 0, 1, 1, 2, 2, 3, 4];
        let labels = hosts
            .map(|host| [Label::Normal, Label::Attack, Label::Normal, Label::Attack, Label::Unknown][host as usize]);
        assert_eq!(halves(&hosts, &labels), [vec![0, 1, 2, 3, 4], vec![5, 6, 7]]);
    }
}
