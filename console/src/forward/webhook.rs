//! Forwards events to a webhook, with one JSON POST for each.

use std::path::Path;

use anyhow::{Result, ensure};
use levee_protocol::event::to_json;
use levee_protocol::mqtt::tls;
use serde::Serialize;
use serde_json::value::RawValue;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::Url;

use super::{Destination, TIMEOUT};
use crate::store::Queued;

pub struct Webhook {
    url: String,
    client: ureq::Agent,
}

#[derive(Serialize)]
struct Body<'a> {
    agent: &'a str,
    detector: &'a str,
    event: &'a RawValue,
}

impl Webhook {
    pub fn new(url: &Url, ca_file: Option<&Path>) -> Result<Self> {
        ensure!(matches!(url.scheme(), "https" | "http"), "--webhook takes a URL that starts with https:// or http://");
        let trusted = tls::trusted(ca_file)?;
        let roots = RootCerts::from(trusted.iter().map(|der| Certificate::from_der(der).to_owned()));
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(tls::provider()).root_certs(roots).build();
        // A redirect would turn the POST into a GET, whose success says nothing of the event.
        let config = ureq::Agent::config_builder().max_redirects(0).http_status_as_error(false);
        Ok(Self { url: url.to_string(), client: config.timeout_global(Some(TIMEOUT)).tls_config(tls).build().into() })
    }
}

impl Destination for Webhook {
    fn batch_size(&self) -> u32 {
        1
    }

    fn deliver(&self, events: &[Queued]) -> Result<()> {
        for Queued { agent, detector, json, .. } in events {
            let body = to_json(&Body { agent, detector, event: serde_json::from_str(json)? });
            let mut response = self.client.post(&self.url).content_type("application/json").send(body)?;
            ensure!(response.status().is_success(), "it answers {}", response.status());
            // Reading the answer lets the connection be used again.
            _ = response.body_mut().read_to_vec();
        }
        Ok(())
    }
}
