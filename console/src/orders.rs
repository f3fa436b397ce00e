//! Signs an operator's order for its gateway, or formats it as the command line to run there.

use std::sync::mpsc::Sender;

use anyhow::Result;
use levee_protocol::Clock;
use levee_protocol::command::{Command, LIFETIME, Order, Request, SignedCommand};
use levee_protocol::event::to_json;
use minisign::SecretKey;

/// A signed command, and the agent that it is for.
pub struct Outgoing {
    pub agent: String,
    pub payload: String,
}

pub struct Signer {
    pub key: SecretKey,
    pub commands: Sender<Outgoing>,
}

pub fn command(agent: &str, order: Order) -> Command {
    Command { id: crate::random_id(), agent: agent.to_owned(), expires: Clock::wall() + LIFETIME, order }
}

impl Signer {
    pub fn send(&self, command: &Command) -> Result<()> {
        let text = to_json(command);
        let signature = minisign::sign(None, &self.key, text.as_bytes(), Some("levee command"), None)?.to_string();
        let payload = to_json(&SignedCommand { command: text, signature });
        Ok(self.commands.send(Outgoing { agent: command.agent.clone(), payload })?)
    }
}

/// For a POSIX shell. No name can become an option or a second command.
pub fn command_line(order: &Order) -> Result<String> {
    let length = |seconds: &u64| format!("--for={seconds}s");
    let (verb, mut options, group, operand) = match &order.request {
        Request::Accept { alarm } => ("accept", vec![], &None, Some(alarm)),
        Request::Unaccept { alarm } => ("unaccept", vec![], &None, Some(alarm)),
        Request::Shelve { signal, seconds } => ("shelve", vec![length(seconds)], &None, Some(signal)),
        Request::Unshelve { signal } => ("unshelve", vec![], &None, Some(signal)),
        Request::Maintenance { group, seconds } => ("maintenance", vec![length(seconds)], group, None),
        Request::EndMaintenance { group } => ("maintenance", vec!["--end".into()], group, None),
    };
    // Quotes do not stop a terminal from acting on a pasted control character.
    let quote = |text: &str| shlex::try_quote(&text.replace(char::is_control, " ")).map(String::from);
    let detector = order.detector.as_ref().filter(|_| !verb.ends_with("accept"));
    let named =
        [("group", group.as_ref()), ("detector", detector), ("reason", Some(&order.reason)), ("by", Some(&order.by))];
    for (name, value) in named {
        if let Some(value) = value {
            options.push(format!("--{name}={}", quote(value)?));
        }
    }
    if let Some(operand) = operand {
        options.push(format!("-- {}", quote(operand)?));
    }
    Ok(format!("levee-agent {verb} {}", options.join(" ")))
}

#[cfg(test)]
#[test]
fn a_name_stays_one_word_of_the_command_line() {
    let request = Request::Shelve { signal: "--help'; reboot\n#".into(), seconds: 60 };
    let order = Order { by: "$(id)".into(), reason: "it's `new`".into(), detector: None, request };
    let words = shlex::split(&command_line(&order).unwrap()).unwrap();
    assert_eq!(words[2..], ["--for=60s", "--reason=it's `new`", "--by=$(id)", "--", "--help'; reboot #"]);
}
