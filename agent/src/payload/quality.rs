//! Which codes and words say that a value is good.

use levee_shared::Value;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case", expecting = "opc-da, opc-ua, zero, or a list of the good codes")]
pub(super) enum QualityCodes {
    /// `true`, 1, or 192 to 219.
    OpcDa,
    /// A status code whose two severity bits are clear.
    OpcUa,
    /// An error code of 0.
    Zero,
    #[serde(untagged)]
    Listed(Vec<f64>),
}

impl QualityCodes {
    pub fn is_good(&self, quality: Value<'_>) -> bool {
        let is_good_word = |word: &str| {
            let starts_with =
                |good: &&str| word.get(..good.len()).is_some_and(|start| start.eq_ignore_ascii_case(good));
            telegraf_status(word).unwrap_or_else(|| ["good", "ok", "true"].iter().any(starts_with))
        };
        match quality {
            Value::Number(code) => self.is_good_code(code),
            Value::Text(text) => text.parse().map_or_else(|_| is_good_word(text), |code| self.is_good_code(code)),
            // OPC UA leaves a good status null.
            Value::Bad => true,
        }
    }

    fn is_good_code(&self, code: f64) -> bool {
        match self {
            Self::OpcDa => code == 1.0 || (192.0..220.0).contains(&code),
            Self::OpcUa => (0.0..f64::from(1 << 30)).contains(&code),
            Self::Zero => code == 0.0,
            Self::Listed(good) => good.contains(&code),
        }
    }
}

/// Whether a status is good, if it is spelt as Telegraf's OPC UA inputs spell their `Quality` field: `OK (0x0)`.
pub(super) fn telegraf_status(text: &str) -> Option<bool> {
    let (_, digits) = text.strip_suffix(')')?.rsplit_once("(0x")?;
    Some(QualityCodes::OpcUa.is_good_code(u32::from_str_radix(digits, 16).ok()?.into()))
}
