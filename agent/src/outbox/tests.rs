use std::fs;

use super::*;

fn event(sequence: u32, state: Change) -> AlarmEvent {
    let id = "gw/a/1970-01-01T00:00:00Z".into();
    AlarmEvent { id, sequence, score: 2.0, ..AlarmEvent::new(state, Time::EPOCH) }
}

fn numbers(outbox: &Outbox) -> Vec<u64> {
    outbox.pending.iter().map(|entry| entry.number).collect()
}

#[test]
fn a_restart_finds_what_was_not_acknowledged_and_the_open_alarm() {
    let folder = tempfile::tempdir().unwrap();
    let mut outbox = Outbox::open(folder.path());
    for (detector, state) in [("a", Change::Raised), ("b", Change::Raised), ("b", Change::Cleared)] {
        outbox.post(detector, &event(0, state));
    }
    outbox.acknowledge(1);
    let outbox = Outbox::open(folder.path());
    assert_eq!(numbers(&outbox), [2, 3]);
    assert_eq!((outbox.open_events("a"), outbox.open_events("b")), (vec![event(0, Change::Raised)], vec![]));
}

#[test]
fn a_torn_write_or_a_flipped_bit_costs_only_its_own_record() {
    let folder = tempfile::tempdir().unwrap();
    let mut outbox = Outbox::open(folder.path());
    (0..4).for_each(|sequence| outbox.post("a", &event(sequence, Change::Updated)));
    let path = folder.path().join("outbox");
    let mut bytes = fs::read(&path).unwrap();
    bytes[40] ^= 1;
    fs::write(&path, &bytes[..bytes.len() - 9]).unwrap();

    Outbox::open(folder.path()).post("a", &event(4, Change::Cleared));
    let outbox = Outbox::open(folder.path());
    assert_eq!(numbers(&outbox), [2, 3, 4]);
    assert_eq!(outbox.open_events("a"), []);
}

#[test]
fn the_file_stays_small_and_keeps_an_old_open_alarm() {
    let folder = tempfile::tempdir().unwrap();
    let mut outbox = Outbox::open(folder.path());
    outbox.post("old", &event(0, Change::Raised));
    for number in 1..12_000 {
        outbox.acknowledge(number);
        outbox.post("a", &event(0, Change::Cleared));
        outbox.maintain(|_| {});
    }
    assert!(fs::metadata(folder.path().join("outbox")).unwrap().len() < 1_100_000);
    let outbox = Outbox::open(folder.path());
    assert_eq!(numbers(&outbox), [12_000]);
    assert_eq!(outbox.open_events("old").len(), 1);
}

#[test]
fn a_full_outbox_gives_up_updates_before_anything_else() {
    let mut outbox = Outbox::default();
    for sequence in 0..MAX_PENDING as u32 + 2 {
        outbox.post("a", &event(sequence, if sequence == 2 { Change::Updated } else { Change::Raised }));
    }
    assert_eq!((outbox.pending(), outbox.dropped()), (MAX_PENDING, 2));
    assert_eq!(numbers(&outbox)[..2], [2, 4]);
}
