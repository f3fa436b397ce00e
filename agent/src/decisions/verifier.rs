//! Verifies that a command from the broker is signed by the operator, is for this agent, and is not stale or replayed.

use anyhow::{Context, Result, ensure};
use levee_protocol::command::{Command, LIFETIME, SignedCommand};
use levee_shared::Time;
use minisign_verify::{PublicKey, Signature};
use serde::{Deserialize, Serialize};

/// Far more than operators send in one [`LIFETIME`].
const MAX_REMEMBERED: usize = 256;

pub struct CommandVerifier {
    pub agent: String,
    pub key: PublicKey,
    pub used: UsedCommands,
}

/// Replay protection. It is saved across restarts, and holds even if the clock is set back.
#[derive(Default, Serialize, Deserialize)]
pub struct UsedCommands {
    /// The expiry and id of each recent command, earliest first.
    latest: Vec<(Time, String)>,
    /// A command that expires no later than this counts as used.
    forgotten_until: Time,
}

impl UsedCommands {
    pub fn all_until(expiry: Time) -> Self {
        Self { latest: Vec::new(), forgotten_until: expiry }
    }
}

impl CommandVerifier {
    /// A command that passes is marked as used, even if its order then fails.
    pub fn admit(&mut self, signed: &SignedCommand, now: Time) -> Result<Command> {
        let signature = Signature::decode(&signed.signature).ok();
        let verified = signature.and_then(|it| self.key.verify(signed.command.as_bytes(), &it, false).ok());
        verified.context("it is not signed with the operator key")?;
        let command: Command =
            serde_json::from_str(&signed.command).context("it is no command that this agent knows")?;
        let Command { id, agent, expires, .. } = &command;
        ensure!(*agent == self.agent, "it is meant for the agent {agent:?}");
        ensure!(now <= *expires, "it expired at {expires:.0}, and the gateway's clock says {now:.0}");
        ensure!(
            *expires <= now + 2 * LIFETIME,
            "it is dated too far ahead of the gateway's clock, which says {now:.0}"
        );

        let used = &mut self.used;
        let is_new = *expires > used.forgotten_until && used.latest.iter().all(|(_, earlier)| earlier != id);
        ensure!(is_new, "it has been received before");
        used.latest.push((*expires, id.clone()));
        used.latest.sort();
        if used.latest.len() > MAX_REMEMBERED {
            used.forgotten_until = used.latest.remove(0).0;
        }
        Ok(command)
    }
}
