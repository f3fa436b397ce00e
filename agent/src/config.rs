//! An agent's settings, and their TOML file, in which an unknown key is an error.

use std::collections::{BTreeSet, HashSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use levee_onnx::PublicKey;
use serde::Deserialize;

use crate::mqtt::{Broker, validate_filter, validate_level};
use crate::{duration, payload, scada};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The `<agent>` of every topic.
    #[serde(default = "host_name")]
    pub id: String,
    pub state_dir: Option<PathBuf>,
    /// A minisign public key. With one, only models that its owner signed are loaded.
    pub public_key: Option<PathBuf>,
    /// A second minisign public key. With it, commands that its owner signed are obeyed.
    pub operator_key: Option<PathBuf>,
    /// A frame that takes longer to decide counts as a miss.
    #[serde(default, deserialize_with = "duration::deserialize")]
    pub deadline: Option<Duration>,
    #[serde(default = "usual_metrics_interval", deserialize_with = "duration::deserialize")]
    pub metrics_interval: Duration,
    /// The broker queues plant data while the agent is away.
    #[serde(default)]
    pub persistent_session: bool,
    pub broker: Broker,
    pub prometheus: Option<PrometheusConfig>,
    #[serde(default)]
    pub scada: scada::Config,
    #[serde(rename = "detector")]
    pub detectors: Vec<DetectorConfig>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PrometheusConfig {
    pub listen: SocketAddr,
}

impl Default for PrometheusConfig {
    fn default() -> Self {
        Self { listen: (Ipv4Addr::LOCALHOST, 9464).into() }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DetectorConfig {
    pub name: Option<String>,
    pub model: PathBuf,
    pub topics: Vec<String>,
    #[serde(default)]
    pub payload: payload::Config,
    /// How long an incomplete frame waits for late readings.
    #[serde(default, deserialize_with = "duration::deserialize")]
    pub grace: Option<Duration>,
    /// How long without a frame before the state is `blind`.
    #[serde(default, deserialize_with = "duration::deserialize")]
    pub blind_after: Option<Duration>,
    /// For a classifier: how long without a hostile flow before an incident ends.
    #[serde(default = "usual_quiet", deserialize_with = "duration::deserialize")]
    pub quiet: Duration,
}

fn usual_metrics_interval() -> Duration {
    Duration::from_secs(10)
}

fn usual_quiet() -> Duration {
    Duration::from_secs(30)
}

fn host_name() -> String {
    let name = fs::read_to_string("/proc/sys/kernel/hostname").ok().or_else(|| env::var("COMPUTERNAME").ok());
    name.map_or_else(|| "agent".to_owned(), |name| name.trim().to_owned())
}

impl DetectorConfig {
    pub fn new(model: impl Into<PathBuf>, topic: impl Into<String>) -> Self {
        let (model, topics, payload) = (model.into(), vec![topic.into()], payload::Config::default());
        Self { name: None, model, topics, payload, grace: None, blind_after: None, quiet: usual_quiet() }
    }

    /// The `<detector>` of its topics: as given, or else the model file's stem.
    pub fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.model.file_stem().unwrap_or_default().to_string_lossy().into_owned())
    }

    fn validate(&self) -> Result<()> {
        validate_level("the name", &self.name())?;
        ensure!(!self.topics.is_empty(), "it needs at least one topic");
        let validate = |filter: &String| validate_filter(filter).and_then(|()| self.payload.check_topic(filter));
        self.topics.iter().try_for_each(validate)
    }
}

impl Config {
    pub fn new(broker: Broker, detectors: Vec<DetectorConfig>) -> Self {
        Self {
            id: host_name(),
            state_dir: None,
            public_key: None,
            operator_key: None,
            deadline: None,
            metrics_interval: usual_metrics_interval(),
            persistent_session: false,
            broker,
            prometheus: None,
            scada: scada::Config::default(),
            detectors,
        }
    }

    /// Relative paths start from the file's own folder.
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        // The parser's own message quotes the line, which may contain a password.
        let mut config: Self = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            anyhow::anyhow!("{}, line {}: {}", path.display(), before.matches('\n').count() + 1, error.message())
        })?;
        let Self { state_dir, public_key, operator_key, broker, detectors, .. } = &mut config;
        let Broker { password_file, ca_file, pin_file, cert_file, key_file, .. } = broker;
        let files = [state_dir, public_key, operator_key, password_file, ca_file, pin_file, cert_file, key_file];
        for file in files.into_iter().flatten().chain(detectors.iter_mut().map(|detector| &mut detector.model)) {
            *file = path.with_file_name(&file);
        }
        Ok(config)
    }

    /// Checks all that can be checked without the models or the broker.
    pub fn validate(&self) -> Result<()> {
        validate_level("the id", &self.id)?;
        ensure!(!self.detectors.is_empty(), "there is no [[detector]]");
        let mut names = HashSet::new();
        for detector in &self.detectors {
            let name = detector.name();
            detector.validate().with_context(|| format!("detector {name}"))?;
            ensure!(names.insert(name), "two detectors are called {}; give each a name", detector.name());
        }
        if let Some(key) = self.read_operator_key()? {
            let is_model_key = self.read_public_key()? == Some(key);
            ensure!(!is_model_key, "operator_key is the key that signs models; make another with `levee keygen`");
        }
        self.scada.validate(&self.id)?;
        self.broker.validate()
    }

    /// Every detector's topic filters, each once.
    pub(crate) fn filters(&self) -> Vec<String> {
        let filters: BTreeSet<_> = self.detectors.iter().flat_map(|detector| &detector.topics).collect();
        filters.into_iter().cloned().collect()
    }

    pub(crate) fn read_public_key(&self) -> Result<Option<PublicKey>> {
        self.public_key.as_deref().map(read_key).transpose()
    }

    pub(crate) fn read_operator_key(&self) -> Result<Option<PublicKey>> {
        self.operator_key.as_deref().map(read_key).transpose()
    }
}

fn read_key(path: &Path) -> Result<PublicKey> {
    PublicKey::from_file(path).with_context(|| format!("cannot read the public key {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Config> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("agent.toml"), text)?;
        Config::read(&folder.path().join("agent.toml"))
    }

    #[test]
    fn the_examples_are_valid_with_every_commented_key_set() {
        for example in [include_str!("../../configs/agent.toml"), include_str!("../../configs/agent-many.toml")] {
            read(example).unwrap().validate().unwrap();
            read(&example.replace("\n# ", "\n## ").replace("\n#", "\n")).unwrap();
        }
    }

    #[test]
    fn an_unknown_key_is_named_with_its_line_but_without_its_value() {
        let error = read("[broker]\nurl = 'mqtt://localhost'\npassword = 'hunter2'\n").unwrap_err().to_string();
        assert!(error.contains("line 3") && error.contains("`password`") && !error.contains("hunter2"), "{error}");
    }
}
