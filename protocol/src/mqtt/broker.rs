//! A broker's address, credentials and connection settings, from the config file or from flags.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::duration;

/// `mqtt://HOST[:PORT]`, or `mqtts://` for TLS.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct BrokerUrl {
    pub host: String,
    pub port: u16,
    pub is_tls: bool,
}

impl BrokerUrl {
    fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

impl FromStr for BrokerUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const SHAPE: &str = "write the broker as mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS";
        let url = url::Url::parse(text).map_err(|_| SHAPE)?;
        let (is_tls, default_port) = match url.scheme() {
            "mqtt" | "tcp" => (false, 1883),
            "mqtts" | "ssl" => (true, 8883),
            _ => return Err(SHAPE),
        };
        if !url.username().is_empty() || url.password().is_some() {
            return Err("credentials do not belong in the broker's URL; give a username and a password file");
        }
        let host = url.host_str().filter(|_| matches!(url.path(), "" | "/")).ok_or(SHAPE)?;
        Ok(Self { host: host.trim_matches(['[', ']']).to_owned(), port: url.port().unwrap_or(default_port), is_tls })
    }
}

impl TryFrom<String> for BrokerUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for BrokerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, Self { host, port, .. }) = (if self.is_tls { "mqtts" } else { "mqtt" }, self);
        if host.contains(':') { write!(f, "{scheme}://[{host}]:{port}") } else { write!(f, "{scheme}://{host}:{port}") }
    }
}

/// Clap would repeat a refused value in its message, and this one may hold a password.
#[derive(Clone)]
struct RedactingUrlParser;

impl clap::builder::TypedValueParser for RedactingUrlParser {
    type Value = BrokerUrl;

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        text: &std::ffi::OsStr,
    ) -> Result<BrokerUrl, clap::Error> {
        let refuse = |why| clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("--broker: {why}\n"));
        text.to_string_lossy().parse().map_err(refuse)
    }
}

// Both the `[broker]` table and the flags of every command that connects.
#[derive(Clone, Debug, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct Broker {
    /// mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS
    #[arg(long = "broker", value_name = "URL", value_parser = RedactingUrlParser)]
    pub url: BrokerUrl,
    /// Log in with this name
    #[arg(long, value_name = "NAME")]
    pub username: Option<String>,
    /// A file that holds the password
    #[arg(long, value_name = "FILE", requires = "username")]
    pub password_file: Option<PathBuf>,
    /// Send the password without TLS, even to another machine
    #[arg(long)]
    #[serde(default)]
    pub allow_clear_password: bool,
    /// Trust this certificate authority (PEM) instead of the system's
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// Trust only a broker that shows this very certificate (PEM), whoever signed it and whatever name it has
    #[arg(long, value_name = "FILE", conflicts_with = "ca_file")]
    pub pin_file: Option<PathBuf>,
    /// A client certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "key_file")]
    pub cert_file: Option<PathBuf>,
    /// The client certificate's private key (PEM)
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    pub key_file: Option<PathBuf>,
    /// The MQTT client id, where the broker's policy asks for a certain one
    #[arg(long, value_name = "ID")]
    pub client_id: Option<String>,
    /// A connection that is silent for this long, pings notwithstanding, is given up.
    #[arg(skip = default_keep_alive())]
    #[serde(default = "default_keep_alive", deserialize_with = "duration::deserialize")]
    pub keep_alive: Duration,
    /// In bytes. A larger message is skipped without being held in memory.
    #[arg(skip = default_largest_message())]
    #[serde(default = "default_largest_message")]
    pub largest_message: usize,
}

fn default_keep_alive() -> Duration {
    Duration::from_secs(10)
}

fn default_largest_message() -> usize {
    1 << 20
}

impl From<BrokerUrl> for Broker {
    fn from(url: BrokerUrl) -> Self {
        Self {
            url,
            username: None,
            password_file: None,
            allow_clear_password: false,
            ca_file: None,
            pin_file: None,
            cert_file: None,
            key_file: None,
            client_id: None,
            keep_alive: default_keep_alive(),
            largest_message: default_largest_message(),
        }
    }
}

impl Broker {
    /// The id is constant, so that the broker ends a stalled connection and sends its will before accepting the next.
    pub fn client_id_of(&self, agent: &str) -> String {
        self.client_id.clone().unwrap_or_else(|| format!("levee-{agent}"))
    }

    /// Read at each connection, so that a new password needs no restart.
    pub(super) fn login(&self) -> Result<Option<rumqttc::Login>> {
        let Some(username) = &self.username else {
            ensure!(self.password_file.is_none(), "a password file needs a username");
            return Ok(None);
        };
        let password = self.password_file.as_deref().map(|path| self.read_password(path)).transpose()?;
        Ok(Some(rumqttc::Login::new(username, password.unwrap_or_default())))
    }

    fn read_password(&self, path: &Path) -> Result<String> {
        ensure!(
            self.url.is_tls || self.url.is_loopback() || self.allow_clear_password,
            "the password would cross the network to {} in clear; use mqtts://, or set allow_clear_password",
            self.url
        );
        let text =
            fs::read_to_string(path).with_context(|| format!("cannot read the password file {}", path.display()))?;
        Ok(text.trim_end_matches(['\r', '\n']).to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gets_its_usual_port_and_holds_no_credentials() {
        assert_eq!("mqtts://[::1]".parse::<BrokerUrl>().unwrap().to_string(), "mqtts://[::1]:8883");
        for text in ["localhost:1883", "http://localhost", "mqtt://levee:secret@localhost", "mqtt://localhost/plant"] {
            assert!(text.parse::<BrokerUrl>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_password_goes_in_clear_only_to_loopback_or_by_consent() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let broker = |url: &str, allow_clear_password| Broker {
            username: Some("levee".into()),
            password_file: Some(file.path().into()),
            allow_clear_password,
            ..url.parse::<BrokerUrl>().unwrap().into()
        };
        assert!(broker("mqtt://127.0.0.1", false).validate().is_ok());
        assert!(broker("mqtt://broker.invalid", true).validate().is_ok());
        assert!(broker("mqtt://broker.invalid", false).validate().unwrap_err().to_string().contains("in clear"));
    }
}
