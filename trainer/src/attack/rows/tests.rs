use anyhow::Result;
use levee_shared::{CalendarTerm, Kind, Signal};
use proptest::prelude::*;
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::methods::paper;
use super::search::normal::Normals;
use super::search::{Access, RowSearch};
use super::*;

const WIDTH: usize = 6;
const CENTRE: f32 = 0.5;
const RADIUS: f32 = 0.2;
/// Three values are each far enough from the centre to be noticed alone.
const ORIGIN: [f32; WIDTH] = [0.95, 0.1, 0.8, 0.55, 0.5, 0.45];

/// A model that accepts the rows within a ball, so that the least change is known exactly.
struct Ball;

impl Target for Ball {
    fn margins(&mut self, rows: &[f32]) -> Result<Vec<f32>> {
        Ok(rows.chunks(WIDTH).map(|row| (from_centre(row) / RADIUS).powi(2) - 1.0).collect())
    }

    fn gradients(&mut self, rows: &[f32], gradients: &mut [f32]) -> Result<Vec<f32>> {
        gradients.iter_mut().zip(rows).for_each(|(slope, value)| *slope = 2.0 * (value - CENTRE) / RADIUS.powi(2));
        self.margins(rows)
    }
}

fn from_centre(row: &[f32]) -> f32 {
    row.iter().map(|value| (value - CENTRE).powi(2)).sum::<f32>().sqrt()
}

fn unit_limits() -> Limits {
    Limits::in_range(&Vec::from_iter((0..WIDTH).map(|index| Signal::new(index.to_string(), Kind::Analog, 0.0, 1.0))))
}

fn search(set: &FeasibleSet<'_>, access: Access, counts: &[usize]) -> Vec<Attempt> {
    let (normals, rng) = (&Normals::default(), StdRng::seed_from_u64(0));
    RowSearch { target: &mut Ball, set, normals, access, warm_start: None, rng }.run(counts).unwrap()
}

fn flow_signals() -> [Signal; 5] {
    ["duration", "orig_bytes", "resp_bytes", "orig_pkts", "orig_ip_bytes"]
        .map(|name| Signal::new(name, Kind::Analog, 0.0, 1e9))
}

#[test]
fn every_textbook_method_finds_its_way_into_a_ball() {
    let sets = [unit_limits().feasible_set(&ORIGIN)];
    // One sign step moves every value equally far, and this origin needs unequal moves.
    for (method, run) in Method::TEXTBOOK.into_iter().filter(|&(method, _)| method != Method::Fgsm) {
        let found = &run(&mut Ball, &sets).unwrap()[0];
        assert!(from_centre(&found.row) <= RADIUS && sets[0].allows(&found.row), "{method:?}: {found:?}");
    }
    let diagonal = [unit_limits().feasible_set(&[0.75; WIDTH])];
    assert!(methods::fgsm::run(&mut Ball, &diagonal).unwrap()[0].is_hidden());
}

#[test]
fn the_papers_attack_stops_on_the_threshold() {
    let found = &paper::run(&mut Ball, &[unit_limits().feasible_set(&ORIGIN)], SignSteps::default()).unwrap()[0];
    assert!(found.is_hidden() && RADIUS - from_centre(&found.row) < 1e-6, "{found:?}");
}

#[test]
fn the_search_finds_the_fewest_signals_and_the_least_change() {
    let set = unit_limits().feasible_set(&ORIGIN);
    for access in [Access::Gradients, Access::ManyQueries, Access::FewQueries] {
        let found = search(&set, access, &[2, 3, WIDTH]);
        assert_eq!(Vec::from_iter(found.iter().map(Attempt::is_hidden)), [false, true, true], "{access:?}");
        assert_eq!(set.changed(&found[1].row), [0, 1, 2]);
    }
    let least = from_centre(&ORIGIN) - RADIUS;
    let found = set.distance(&search(&set, Access::Gradients, &[WIDTH])[0].row);
    assert!((least..1.005 * least).contains(&found), "{found} against {least}");
}

#[test]
fn switches_stay_on_or_off_and_the_calendar_stays_true() {
    let kinds = [Kind::Switch, Kind::Calendar(CalendarTerm::DaySin), Kind::Analog];
    let set = Limits::in_range(&kinds.map(|kind| Signal::new("", kind, 0.0, 1.0))).feasible_set(&[0.0, 0.3, 0.5]);
    assert_eq!(set.project(&[0.7, 0.9, 4.0]), [1.0, 0.3, 1.0]);
}

#[test]
fn a_flows_budget_is_a_share_or_a_fixed_amount_whichever_is_more() {
    let limits = Limits::for_rows(&flow_signals(), &Budget::default()).unwrap();
    assert_eq!(
        limits.feasible_set(&[1.0, 5000.0, 7.0, 4.0, 5160.0]).corner(usize::MAX),
        [11.0, 10_000.0, 7.0, 14.0, 10_560.0]
    );
}

#[test]
fn a_config_can_name_the_senders_fields() {
    let signals = ["up", "down"].map(|name| Signal::new(name, Kind::Analog, 0.0, 9.0));
    assert!(!Limits::for_rows(&signals, &Budget::default()).unwrap().is_flow());
    let limits = Limits::for_rows(&signals, &toml::from_str("columns.bytes = 'up'").unwrap()).unwrap();
    assert!(limits.is_flow() && limits.signals() == [0]);
    assert!(Limits::for_rows(&signals, &toml::from_str("columns.bytes = 'side'").unwrap()).is_err());
    assert!(Limits::for_rows(&flow_signals(), &toml::from_str("columns.bytes = 'orig_pkts'").unwrap()).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(0), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn whatever_is_asked_for_a_flow_stays_valid(bytes in 0..100_000u32, packets in 1..100u32, wanted: [f32; 5]) {
        let origin = [0.5, bytes as f32, 9.0, packets as f32, (bytes + 40 * packets) as f32];
        let row = Limits::for_rows(&flow_signals(), &Budget::default()).unwrap().feasible_set(&origin).project(&wanted);
        prop_assert!(row.iter().zip(origin).all(|(&new, old)| new >= old) && row[2] == 9.0);
        prop_assert!(row[1].fract() == 0.0 && row[3].fract() == 0.0 && row[4] == row[1] + 40.0 * row[3]);
    }

    #[test]
    fn a_row_that_k_signals_hide_is_hidden_by_more_in_a_run_of_its_own(origin in prop::array::uniform6(0.0..1.0f32)) {
        let set = unit_limits().feasible_set(&origin);
        let found = Vec::from_iter((1..=WIDTH).map(|count| search(&set, Access::Gradients, &[count]).remove(0)));
        prop_assert!(found.iter().map(Attempt::is_hidden).is_sorted() && found[WIDTH - 1].is_hidden());
        prop_assert!(found.iter().zip(1..).all(|(attempt, count)| set.changed(&attempt.row).len() <= count));
    }
}
