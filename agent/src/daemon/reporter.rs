//! Publishes the agent's metrics to the broker at intervals, and to Prometheus if that is configured.

use std::time::Duration;

use anyhow::Result;
use levee_shared::Now;

use super::fleet::Fleet;
use super::link::Link;
use super::timer::Timer;
use crate::Config;
use crate::detector::Detector;
use crate::event::{Topics, to_json};
use crate::mqtt::Delivery;
use crate::outbox::Outbox;
use crate::telemetry::{Metrics, Prometheus, memory_bytes};

/// The share of time spent on messages above which the agent warns of overload.
const OVERLOAD: f64 = 0.9;

pub(super) struct Reporter {
    topic: String,
    timer: Timer,
    prometheus: Option<Prometheus>,
    reported_missed_frames: u64,
}

impl Reporter {
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            topic: Topics::of(&config.id).metrics(),
            timer: Timer::every(config.metrics_interval),
            prometheus: config.prometheus.as_ref().map(|settings| Prometheus::serve(settings.listen)).transpose()?,
            reported_missed_frames: 0,
        })
    }

    pub fn publish_if_due(&mut self, now: Now, fleet: &mut Fleet, outbox: &Outbox, link: &mut Link) {
        if self.timer.is_due(now) {
            self.publish(now, fleet, outbox, link);
        }
    }

    pub fn publish(&mut self, now: Now, fleet: &mut Fleet, outbox: &Outbox, link: &mut Link) {
        let metrics = self.gather(now, fleet, outbox, link);
        let missed = metrics.drops.get("missed_frames") - self.reported_missed_frames;
        self.reported_missed_frames += missed;
        if metrics.load > OVERLOAD {
            log::warn!("overloaded: messages come faster than they can be scored, and {missed} frames were missed");
        } else if missed > 0 {
            log::warn!("{missed} frames never came");
        }
        link.publish(&self.topic, to_json(&metrics).as_bytes(), Delivery::AtMostOnce);
        fleet.meter().start_interval();
        self.timer.restart(now);
    }

    pub fn refresh_page(&self, now: Now, fleet: &mut Fleet, outbox: &Outbox, link: &Link) {
        if let Some(prometheus) = &self.prometheus {
            let state = |detector: &Detector| (detector.name().to_owned(), detector.report(), detector.score());
            let states = fleet.detectors.iter().map(state).collect();
            prometheus.show(&Metrics { states, ..self.gather(now, fleet, outbox, link) });
        }
    }

    fn gather(&self, now: Now, fleet: &mut Fleet, outbox: &Outbox, link: &Link) -> Metrics {
        let meter = fleet.meter();
        let load = meter.busy.div_duration_f64(self.timer.elapsed(now).max(Duration::from_millis(1)));
        let mut drops = meter.drops.clone();
        drops.add("outbox_full", outbox.dropped());
        Metrics {
            uptime_s: now.uptime.as_secs(),
            counts: meter.counts,
            drops,
            latency_us: meter.latencies(),
            load: (load.min(1.0) * 1e4).round() / 1e4,
            memory_bytes: memory_bytes(),
            outbox_pending: outbox.pending(),
            outbox_durable: outbox.is_durable(),
            connected: link.is_connected(),
            states: Vec::new(),
        }
    }
}
