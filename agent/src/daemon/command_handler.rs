//! Verifies each operator's command from the broker, appends it to the log of decisions, and answers it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use levee_onnx::PublicKey;
use levee_protocol::command::{Answer, LIFETIME, SignedCommand};
use levee_protocol::write_atomically;
use levee_shared::Time;
use serde::Deserialize;

use crate::decisions::{self, CommandVerifier, UsedCommands};
use crate::detector::Detector;
use crate::event::to_json;

const USED_COMMANDS: &str = "commands.json";

pub(super) struct CommandHandler {
    verifier: CommandVerifier,
    state_folder: PathBuf,
}

impl CommandHandler {
    pub fn new(agent: &str, key: PublicKey, state_folder: &Path, now: Time) -> Self {
        let saved = match fs::read(state_folder.join(USED_COMMANDS)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Some(UsedCommands::default()),
            read => read.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()),
        };
        let used = saved.unwrap_or_else(|| {
            log::warn!("{USED_COMMANDS} cannot be read, so commands are refused for the next two minutes");
            UsedCommands::all_until(now + 2 * LIFETIME)
        });
        Self { verifier: CommandVerifier { agent: agent.to_owned(), key, used }, state_folder: state_folder.to_owned() }
    }

    /// `None` if the payload has no command id to answer.
    pub fn obey(&mut self, payload: &[u8], detectors: &[Detector], now: Time) -> Option<Answer> {
        #[derive(Deserialize)]
        struct Named {
            id: String,
        }
        let signed = serde_json::from_slice::<SignedCommand>(payload).ok();
        let named = signed.as_ref().and_then(|signed| serde_json::from_str(&signed.command).ok());
        let Some((signed, Named { id })) = signed.zip(named) else {
            log::warn!("refused a command: it is not in the form of one");
            return None;
        };
        Some(match self.log_decision(&signed, detectors, now) {
            Ok(text) => Answer { id, obeyed: true, text },
            Err(error) => {
                let text = format!("{error:#}");
                log::warn!("refused the command {id:?}: {}", text.replace(char::is_control, " "));
                Answer { id, obeyed: false, text }
            }
        })
    }

    fn log_decision(&mut self, signed: &SignedCommand, detectors: &[Detector], now: Time) -> Result<String> {
        let command = self.verifier.admit(signed, now)?;
        let used = to_json(&self.verifier.used);
        write_atomically(&self.state_folder.join(USED_COMMANDS), used.as_bytes()).context("it could be replayed")?;
        let decision = crate::orders::decide(command.order, &self.state_folder, detectors, now)?;
        decisions::append(&self.state_folder, std::slice::from_ref(&decision))?;
        Ok(decision.describe())
    }
}
