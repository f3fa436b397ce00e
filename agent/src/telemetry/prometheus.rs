//! Serves the latest metrics over HTTP, in Prometheus's text format.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use anyhow::{Result, anyhow};
use levee_shared::Priority;
use serde::Serialize;
use tiny_http::{Header, Response, Server};

use super::Metrics;
use crate::event::{EventKind, State};

pub struct Prometheus {
    server: Arc<Server>,
    page: Arc<Mutex<String>>,
}

impl Prometheus {
    pub fn serve(address: SocketAddr) -> Result<Self> {
        let server = Server::http(address).map_err(|error| anyhow!("cannot serve metrics on {address}: {error}"))?;
        let this = Self { server: Arc::new(server), page: Arc::default() };
        let (server, page) = (this.server.clone(), this.page.clone());
        thread::spawn(move || {
            for request in server.incoming_requests() {
                let mut response = match request.url().split('?').next() {
                    Some("/metrics") => {
                        Response::from_string(page.lock().unwrap_or_else(PoisonError::into_inner).clone())
                    }
                    _ => Response::from_string("see /metrics\n").with_status_code(404),
                };
                if let Ok(header) = Header::from_bytes("Content-Type", "text/plain; version=0.0.4") {
                    response.add_header(header);
                }
                // A scraper that has hung up needs no answer.
                let _ = request.respond(response);
            }
        });
        log::info!("metrics are at http://{address}/metrics");
        Ok(this)
    }

    pub fn show(&self, metrics: &Metrics) {
        let page = render(metrics);
        *self.page.lock().unwrap_or_else(PoisonError::into_inner) = page;
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn render(metrics: &Metrics) -> String {
    let mut page = String::new();
    let mut family = |name: &str, kind: &str, samples: Vec<(String, f64)>| {
        page += &format!("# TYPE levee_{name} {kind}\n");
        page.extend(samples.iter().map(|(labels, value)| format!("levee_{name}{labels} {value}\n")));
    };
    for (name, count) in fields(&metrics.counts) {
        family(&format!("{name}_total"), "counter", vec![(String::new(), count)]);
    }
    let drops = fields(&metrics.drops).into_iter().map(|(reason, count)| (format!("{{reason=\"{reason}\"}}"), count));
    family("drops_total", "counter", drops.collect());
    let latencies = metrics.latency_us.iter().flat_map(|(stage, micros)| {
        [("0.5", micros.p50), ("0.99", micros.p99), ("0.999", micros.p999), ("1", micros.max)]
            .map(|(quantile, micros)| (format!("{{stage=\"{stage}\",quantile=\"{quantile}\"}}"), micros / 1e6))
    });
    family("latency_seconds", "summary", latencies.collect());
    let [mut states, mut blind, mut retrain, mut scores, mut alarms] = [const { Vec::new() }; 5];
    for (name, report, score) in &metrics.states {
        let detector = format!("detector=\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""));
        states.extend(
            [State::Normal, State::Alarm, State::Degraded, State::Blind]
                .map(|state| (format!("{{{detector},state=\"{}\"}}", state.name()), f64::from(state == report.state))),
        );
        alarms.extend(Priority::ALL.map(|priority| {
            let open = report.open.iter().filter(|open| open.kind == EventKind::Alarm && open.priority == priority);
            (format!("{{{detector},priority=\"{}\"}}", priority.name()), open.count() as f64)
        }));
        scores.push((format!("{{{detector}}}"), score.map_or(f64::NAN, f64::from)));
        blind.push((format!("{{{detector}}}"), f64::from(report.blind)));
        retrain.push((format!("{{{detector}}}"), f64::from(report.retrain)));
    }
    family("detector_state", "gauge", states);
    family("detector_score", "gauge", scores);
    family("detector_open_alarms", "gauge", alarms);
    family("detector_blind", "gauge", blind);
    family("detector_retrain", "gauge", retrain);
    for (name, value) in [
        ("uptime_seconds", metrics.uptime_s as f64),
        ("load_ratio", metrics.load),
        ("memory_bytes", metrics.memory_bytes as f64),
        ("outbox_pending", metrics.outbox_pending as f64),
        ("outbox_durable", f64::from(metrics.outbox_durable)),
        ("connected", f64::from(metrics.connected)),
    ] {
        family(name, "gauge", vec![(String::new(), value)]);
    }
    page
}

/// The numeric fields of a struct, under the names that they have in the MQTT payload.
fn fields(numbers: &impl Serialize) -> Vec<(String, f64)> {
    let Ok(serde_json::Value::Object(fields)) = serde_json::to_value(numbers) else { return Vec::new() };
    fields.into_iter().filter_map(|(name, value)| Some((name, value.as_f64()?))).collect()
}
