use std::time::Duration;

use levee_protocol::event::{AlarmEvent, Channel, OpenAlarm, to_json};
use levee_shared::Change::{self, Cleared, Raised, Updated};
use serde_json::json;
use tempfile::TempDir;

use super::*;

const NOW: Time = Time::from_seconds(1_800_000_000);

fn store() -> (Store, TempDir) {
    let folder = TempDir::new().unwrap();
    create_and_lock(&folder.path().join("db")).unwrap();
    (Store::open(&folder.path().join("db")).unwrap(), folder)
}

fn event(id: &str, sequence: u32, state: Change) -> AlarmEvent {
    AlarmEvent { id: id.into(), sequence, reason: format!("L_T1 is high in {id}"), ..AlarmEvent::new(state, NOW) }
}

fn update(event: &AlarmEvent) -> Update {
    Update::read("north", Channel::Events("plant"), to_json(event).as_bytes()).unwrap().unwrap()
}

fn state(open: &[&AlarmEvent]) -> Update {
    let open: Vec<OpenAlarm> = open.iter().map(|&event| event.into()).collect();
    let report = json!({"state": "degraded", "reason": "", "blind": false, "missing": [], "shelved": [],
                        "retrain": false, "model": "", "open": open});
    Update::read("north", Channel::State("plant"), report.to_string().as_bytes()).unwrap().unwrap()
}

fn open(store: &Store) -> Vec<String> {
    store.open_alarms(true, 100).unwrap().0.into_iter().map(|alarm| alarm.name).collect()
}

#[test]
fn events_count_once_in_any_order() {
    let (mut store, _folder) = store();
    let [raised, updated, cleared] = [event("a", 0, Raised), event("a", 1, Updated), event("a", 2, Cleared)];
    store.ingest(&[&updated, &cleared, &raised, &updated, &raised].map(update), NOW).unwrap();
    assert_eq!(store.events_of(1, 10).unwrap(), [raised, updated, cleared]);
    assert!(open(&store).is_empty());
}

#[test]
fn a_state_makes_up_for_lost_events_but_reopens_nothing_that_has_cleared() {
    let (mut store, _folder) = store();
    let [lost_end, unheard, cleared] = ["lost end", "unheard", "cleared"].map(|id| event(id, 0, Raised));
    let updates = [update(&lost_end), update(&event("cleared", 1, Cleared)), state(&[&unheard, &cleared])];
    store.ingest(&updates, NOW).unwrap();
    assert_eq!(open(&store), ["unheard"]);
    store.ingest(&[state(&[&lost_end])], NOW).unwrap();
    assert_eq!(open(&store), ["lost end"]);
}

#[test]
fn an_alarm_that_grows_worse_wants_acknowledging_again() {
    let (mut store, _folder) = store();
    store.ingest(&[update(&event("a", 0, Raised))], NOW).unwrap();
    store.acknowledge(1, Some(Priority::Medium), "kim", "", NOW).unwrap();
    store.ingest(&[update(&event("a", 1, Updated))], NOW).unwrap();
    assert_eq!(store.alarm(1).unwrap().unwrap().acknowledged_by.as_deref(), Some("kim"));
    store.ingest(&[update(&AlarmEvent { priority: Priority::High, ..event("a", 2, Updated) })], NOW).unwrap();
    store.acknowledge(1, Some(Priority::Medium), "kim", "from a page that is out of date", NOW).unwrap();
    assert_eq!(store.alarm(1).unwrap().unwrap().acknowledged_by, None);
}

#[test]
fn an_alarm_that_has_ended_is_listed_at_its_worst() {
    let (mut store, _folder) = store();
    let mut listed_after = |sequence, state, size: f32| {
        let event = AlarmEvent { size, reason: size.to_string(), ..event("a", sequence, state) };
        store.ingest(&[update(&event)], NOW).unwrap();
        store.alarm(1).unwrap().unwrap().reason
    };
    assert_eq!(
        [listed_after(0, Raised, 9.0), listed_after(1, Updated, 2.0), listed_after(2, Cleared, 1.0)],
        ["9", "2", "9"]
    );
}

#[test]
fn a_search_takes_any_text_as_words() {
    let (mut store, _folder) = store();
    store.ingest(&[update(&event("first", 0, Raised)), update(&event("second", 0, Raised))], NOW).unwrap();
    let count =
        |search: &str| store.find_alarms(&Filter { search: search.into(), ..Filter::default() }, 9).unwrap().len();
    assert_eq!(["l_t1", "L_T1 sec", "L_T2", "\"high\0", "first OR second", "* ("].map(count), [2, 1, 0, 2, 0, 2]);
}

#[test]
fn limits_of_age_and_size_spare_open_alarms() {
    let (mut store, _folder) = store();
    store.ingest(&[update(&event("open", 0, Raised)), update(&event("old", 0, Cleared))], NOW).unwrap();
    let later = NOW + Duration::from_hours(48);
    let recent: Vec<_> = (0..4000).map(|number| update(&event(&number.to_string(), 0, Cleared))).collect();
    store.ingest(&recent, later).unwrap();
    let retention = Retention { keep_days: 1, max_size: 100 };
    retention.enforce(&store, later).unwrap();
    assert_eq!(store.find_alarms(&Filter::default(), 9999).unwrap().len(), 4001);

    Retention { max_size: 1, ..retention }.enforce(&store, later).unwrap();
    let left = store.find_alarms(&Filter::default(), 9999).unwrap();
    assert!(store.used_bytes().unwrap() <= 1_000_000 && left.len() < 4000 && left[0].name == "3999");
    assert_eq!(open(&store), ["open"]);
}

#[test]
fn a_file_that_is_not_ours_or_is_newer_or_in_use_is_refused() {
    let (store, folder) = store();
    let refusal = |name: &str| format!("{:#}", create_and_lock(&folder.path().join(name)).unwrap_err());
    Connection::open(folder.path().join("other")).unwrap().execute_batch("CREATE TABLE t (x)").unwrap();
    assert!(refusal("other").contains("another program"));
    let lock = create_and_lock(&folder.path().join("db")).unwrap();
    assert!(refusal("db").contains("another console"));
    drop(lock);
    store.0.execute_batch("PRAGMA user_version = 2").unwrap();
    assert!(refusal("db").contains("upgrade Levee"));
}

#[test]
fn retiring_a_detector_clears_its_alarms_with_an_event_that_says_so() {
    let (mut store, _folder) = store();
    let retirement = Update::read("north", Channel::State("plant"), b"").unwrap().unwrap();
    store.ingest(&[update(&event("a", 0, Raised)), retirement], NOW).unwrap();
    let last = store.events_of(1, 9).unwrap().pop().unwrap();
    assert!(last.state == Cleared && last.reason.contains("retired") && open(&store).is_empty());
}
