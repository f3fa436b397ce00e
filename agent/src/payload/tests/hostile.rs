use clap::ValueEnum;
use levee_shared::Value;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_mutated_message_never_panics_and_a_refused_one_gives_no_readings(
        format in select(Format::value_variants()),
        edits in prop::collection::vec((any::<Index>(), 0..3usize, prop_oneof![any::<u8>(), select(&b"\\\"{}[],:= \n-"[..])]), 1..4),
    ) {
        let mut plant = Plant::new(format, &["a", "b é"]);
        let mut encoder = Encoder::new(format, "plant", plant.names.clone()).unwrap();
        for second in 0..2 {
            for intact in encoder.encode(Some(at(second)), &[Value::Number(-1.5), Value::Bad]).unwrap() {
                let mut mutated = intact.clone();
                for (place, removed, byte) in &edits {
                    let start = place.index(mutated.payload.len());
                    mutated.payload.splice(start..mutated.payload.len().min(start + removed), [*byte]);
                }
                for message in [mutated, intact] {
                    let taken = plant.intake.take(message.as_message(), Now::at(at(second)));
                    prop_assert!(taken.refusal.is_none() || taken.readings.is_empty());
                    prop_assert!(taken.readings.iter().filter_map(|reading| reading.time).is_sorted());
                    plant.intake.diagnosis();
                }
            }
        }
    }
}

#[test]
fn a_flood_of_names_does_not_crowd_out_the_plant() {
    let mut plant = Plant::new(Format::Json, &["a"]);
    (0..60_000).for_each(|name| _ = plant.send("plant", format!(r#"{{"x{name}": 1}}"#)));
    assert_eq!(plant.send("plant", r#"{"a": 1}"#), "a=1");
    assert_eq!(plant.intake.unmatched_names().len(), 10_000);
}

#[test]
fn a_sparkplug_message_of_countless_empty_metrics_is_refused() {
    let mut plant = Plant::new(Format::Sparkplug, &["a"]);
    assert_eq!(plant.send("spBv1.0/g/NBIRTH/n", [0x12, 0].repeat(500_000)), "past_limit");
}
