//! Forwards events to syslog over TCP (RFC 6587) or TLS (RFC 5425), with octet-counted framing.
//!
//! Syslog has no acknowledgement, and a write succeeds even if the server has just died. So each batch has a
//! connection of its own, and counts as delivered when the server, having read to its end, closes its side too.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use levee_protocol::mqtt::{self, tls};
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use url::Url;

use super::{Destination, TIMEOUT, cef};
use crate::store::Queued;

pub struct Syslog {
    host: String,
    port: u16,
    tls: Option<Arc<ClientConfig>>,
}

impl Syslog {
    pub fn new(url: &Url, ca_file: Option<&Path>) -> Result<Self> {
        let (default_port, tls) = match url.scheme() {
            "tcp" => (514, None),
            "tls" => {
                let builder =
                    ClientConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions()?;
                (6514, Some(Arc::new(builder.with_root_certificates(tls::authorities(ca_file)?).with_no_client_auth())))
            }
            _ => bail!("--syslog takes tcp://HOST:PORT or tls://HOST:PORT, since UDP can lose an alarm"),
        };
        let host = url.host_str().context("--syslog needs a host")?.trim_matches(['[', ']']).to_owned();
        Ok(Self { host, port: url.port().unwrap_or(default_port), tls })
    }
}

impl Destination for Syslog {
    fn batch_size(&self) -> u32 {
        100
    }

    fn deliver(&self, events: &[Queued]) -> Result<()> {
        let mut framed = String::new();
        for queued in events {
            let message = cef::message(&queued.agent, &queued.detector, &serde_json::from_str(&queued.json)?);
            framed += &format!("{} {message}", message.len());
        }
        let mut socket: TcpStream = mqtt::dial(&self.host, self.port, TIMEOUT)?;
        let closed = if let Some(config) = &self.tls {
            let mut stream =
                StreamOwned::new(ClientConnection::new(config.clone(), self.host.clone().try_into()?)?, socket);
            stream.write_all(framed.as_bytes())?;
            stream.flush()?;
            stream.conn.send_close_notify();
            stream.flush()?;
            wait_for_close(stream)
        } else {
            socket.write_all(framed.as_bytes())?;
            socket.shutdown(Shutdown::Write)?;
            wait_for_close(socket)
        };
        closed.context("the server has not confirmed by closing the connection")
    }
}

fn wait_for_close(stream: impl Read) -> io::Result<()> {
    match io::copy(&mut stream.take(1 << 16), &mut io::sink()) {
        // Many servers close without TLS's close_notify. A server with unread data would reset the connection instead.
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(()),
        read => read.map(drop),
    }
}
