//! A first plant file, for the engineer to fill in.

use std::collections::BTreeMap;

use levee_shared::Signal;
use toml::Value;

const HEADER: &str = r#"# What you know of the plant, for `levee train --plant`. All of it is optional.

# Your own rules, such as "P1 is never on while L1 > 6".
rules = []

# Two machines that take turns, with every signal of each in the same order.
#[[pairs]]
#duty = ["S_P1", "F_P1"]
#standby = ["S_P2", "F_P2"]

# Signals that are lost or taken over together, such as one PLC's. Any that are given here are guessed from their names.
[groups]
"#;

const SIGNALS_HEADER: &str = r#"
# A signal may also have hard limits (min and max), a priority ("high", "medium" or "low"), and a role
# ("set-point" or "running-flag").
"#;

pub fn draft(signals: &[Signal]) -> String {
    let quoted = |text: &str| Value::from(text.replace(char::is_control, " ")).to_string();
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for signal in signals {
        if let Some((source, _)) = signal.name.rsplit_once(['.', '/', '\\']).filter(|(source, _)| !source.is_empty()) {
            groups.entry(source).or_default().push(quoted(&signal.name));
        }
    }
    let mut text = HEADER.to_owned();
    for (name, members) in groups.iter().filter(|(_, members)| members.len() > 1) {
        text += &format!("{} = [{}]\n", quoted(name), members.join(", "));
    }
    text += SIGNALS_HEADER;
    for signal in signals {
        let (name, unit) = (quoted(&signal.name), quoted(unit_in(&signal.name).unwrap_or_default()));
        let seen =
            format!("{} to {}", signal.spell(signal.min), signal.spell(signal.max)).replace(char::is_control, " ");
        text += &format!("\n[signals.{name}] # The history has {seen}\nunit = {unit}\ndescription = \"\"\n");
    }
    text
}

/// The unit in a name such as `Level [m]` or `Flow (l/s)`.
fn unit_in(name: &str) -> Option<&str> {
    let (_, unit) = name.strip_suffix([']', ')'])?.rsplit_once(['[', '('])?;
    Some(unit).filter(|unit| unit.len() <= super::MAX_UNIT_BYTES)
}
