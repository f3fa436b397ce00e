//! The listening address and TLS, and the guards against DNS rebinding and cross-site requests.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use levee_protocol::mqtt::tls;
use rustls::ServerConfig;

use super::App;
use crate::users::Users;

const SECURITY_POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

#[derive(Clone, clap::Args)]
pub struct Access {
    /// Where to serve the pages. Any address but loopback needs users and TLS
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8470")]
    pub listen: SocketAddr,
    /// A name by which browsers reach this machine; may be repeated
    #[arg(long = "host", value_name = "NAME")]
    pub hosts: Vec<String>,
    /// Who may sign in, as `levee password` writes it
    #[arg(long, value_name = "FILE")]
    pub users: Option<PathBuf>,
    /// The certificate (PEM) to serve HTTPS with
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
}

impl Access {
    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.listen.ip().is_loopback() || (self.users.is_some() && self.tls_cert.is_some()),
            "other machines can reach {}, so it needs --users (see `levee password`), --tls-cert and --tls-key",
            self.listen
        );
        ensure!(self.hosts.is_empty() || self.users.is_some(), "--host is for other machines, so it needs --users");
        if let Some(path) = &self.users {
            let users = Users::read(path)?;
            ensure!(!users.is_empty(), "{} names nobody; add a user with `levee password`", path.display());
        }
        Ok(())
    }

    pub(super) fn tls(&self) -> Result<Option<Arc<ServerConfig>>> {
        let Some((cert, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else { return Ok(None) };
        let builder = ServerConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions()?;
        Ok(Some(Arc::new(builder.with_no_client_auth().with_cert_resolver(Arc::new(tls::identity(cert, key)?)))))
    }

    pub(super) fn scheme(&self) -> &'static str {
        if self.tls_cert.is_some() { "https" } else { "http" }
    }

    fn refusal(&self, request: &Request) -> Option<(StatusCode, &'static str)> {
        let value = |name| request.headers().get(name).and_then(|value: &HeaderValue| value.to_str().ok());
        let host = value(header::HOST).or(request.uri().authority().map(Authority::as_str)).unwrap_or_default();
        if !self.is_own_host(host) {
            return Some((StatusCode::MISDIRECTED_REQUEST, "This console does not go by that name; see --host."));
        }
        let origin = value(header::ORIGIN).and_then(|origin| origin.split_once("://")).map(|(_, authority)| authority);
        let is_foreign = ![Method::GET, Method::HEAD].contains(request.method()) && origin != Some(host);
        is_foreign.then_some((StatusCode::FORBIDDEN, "Only the console's own pages may post to it."))
    }

    /// Against DNS rebinding: another site can point its own name at this address, but not an IP address or our names.
    fn is_own_host(&self, authority: &str) -> bool {
        authority.parse::<Authority>().is_ok_and(|authority| {
            let host = authority.host();
            let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || names.any(|name| name.eq_ignore_ascii_case(host))
        })
    }
}

/// Keeps other sites from reading the pages or posting their forms through an operator's browser.
pub(super) async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    if let Some(refusal) = app.access.refusal(&request) {
        return refusal.into_response();
    }
    let mut response = next.run(request).await;
    let headers = [
        (header::CONTENT_SECURITY_POLICY, SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
