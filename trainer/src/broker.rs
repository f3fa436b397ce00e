//! An MQTT broker that runs inside this process, for the demo and for tests.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use levee_protocol::mqtt::BrokerUrl;
use rumqttd::{Broker, Config, ConnectionSettings, RouterConfig, ServerSettings};

const MAX_START: Duration = Duration::from_secs(30);

/// Listens on a free loopback port until the process ends.
pub fn start() -> Result<BrokerUrl> {
    // rumqttd cannot report which port it was given, so a free port is found first.
    let listen = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let connections = ConnectionSettings {
        connection_timeout_ms: 10_000,
        max_payload_size: 1 << 20,
        max_inflight_count: 100,
        auth: None,
        external_auth: None,
        dynamic_filters: true,
    };
    let server = ServerSettings { name: "demo".into(), listen, tls: None, next_connection_delay_ms: 1, connections };
    // A subscriber loses messages when the log rolls over, so one segment holds the whole replay.
    let router = RouterConfig {
        max_connections: 16,
        max_outgoing_packet_count: 200,
        max_segment_size: 16 << 20,
        max_segment_count: 4,
        ..RouterConfig::default()
    };
    let config = Config { router, v4: Some([(server.name.clone(), server)].into()), ..Config::default() };
    let serving = thread::spawn(|| Broker::new(config).start().is_ok());
    let start = Instant::now();
    while TcpStream::connect(listen).is_err() {
        ensure!(!serving.is_finished() && start.elapsed() < MAX_START, "the broker cannot listen on {listen}");
        thread::sleep(Duration::from_millis(5));
    }
    Ok(BrokerUrl { host: listen.ip().to_string(), port: listen.port(), is_tls: false })
}
