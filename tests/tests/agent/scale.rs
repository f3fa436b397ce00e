//! Many messages and many detectors. With `--nocapture` these print what they cost; they assert no time.

use std::time::{Duration, Instant};
use std::{fs, thread};

use levee_tests::Process;
use serde_json::Value;

use crate::rig::{Rig, own_memory, size_from};

/// User and system time, from Linux's scheduler; zero elsewhere.
fn cpu_time(process: &Process) -> Duration {
    let threads = fs::read_dir(format!("/proc/{}/task", process.id())).into_iter().flatten().flatten();
    let nanos = |text: String| text.split(' ').next()?.parse::<u64>().ok();
    Duration::from_nanos(
        threads.filter_map(|thread| nanos(fs::read_to_string(thread.path().join("schedstat")).ok()?)).sum(),
    )
}

#[test]
#[ignore = "needs mosquitto"]
fn memory_stays_flat_and_no_frame_is_lost() {
    const BURST: usize = 25_000;
    let (mut rig, bursts) = (Rig::new(), size_from("LEVEE_MESSAGES", 100_000).div_ceil(BURST));
    let agent = rig.start_agent();
    let mut memory = Vec::new();
    for burst in 1..=bursts {
        rig.send_spoofed();
        rig.send_calm(BURST - 1);
        rig.metric("/counts/frames", burst * BURST);
        memory.push(own_memory(&agent));
    }
    let (first, last, messages) = (memory[0], memory[bursts - 1], bursts * BURST);
    eprintln!(
        "{messages} messages: {first} bytes of its own, then {last}; {:?} of CPU each",
        cpu_time(&agent) / messages as u32
    );
    assert!(last < first + 1_000_000, "{memory:?}");
}

#[test]
#[ignore = "needs mosquitto"]
fn a_thousand_detectors_each_get_their_own_plant() {
    const DETECTORS: usize = 1000;
    let (mut rig, seconds) = (Rig::new(), size_from("LEVEE_SECONDS", 4));
    let detector =
        |number| format!("[[detector]]\nname = 'd{number}'\nmodel = 'plant.onnx'\ntopics = ['site/{number}/+']\n");
    rig.configure(&rig.broker.url(), &(0..DETECTORS).map(detector).collect::<String>());
    let agent = rig.start_agent();
    let (start, cpu_before) = (Instant::now(), cpu_time(&agent));
    for second in 0..seconds {
        let calm = rig.plant.calm();
        let mut spoofed = calm.clone();
        spoofed[&rig.plant.signal] = 1e6.into();
        let [calm, spoofed] = [calm, spoofed].map(|row| Value::Object(row).to_string());
        for number in 0..DETECTORS {
            // Spread evenly, so that each message costs a wake-up of its own.
            thread::sleep((start + Duration::from_millis((second * DETECTORS + number) as u64)) - Instant::now());
            let is_attacked = number == 777 && second == seconds - 1;
            rig.hose.publish(&format!("site/{number}/data"), if is_attacked { &spoofed } else { &calm });
        }
    }
    let share = (cpu_time(&agent) - cpu_before).div_duration_f64(start.elapsed());
    let metrics = rig.metric("/counts/frames", seconds * DETECTORS);
    eprintln!(
        "{DETECTORS} detectors at 1 Hz: {:.1}% of a core, {} bytes resident",
        100.0 * share,
        metrics["memory_bytes"]
    );
    rig.latest("/d777/alarm", |event| event["state"] == "raised");
    assert_eq!(rig.payloads("/alarm").len(), 1);
}
