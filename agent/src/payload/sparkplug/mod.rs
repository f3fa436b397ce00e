//! Sparkplug B: [`Host`] reads the messages of edge nodes, and [`EdgeNode`] writes them.

mod catalog;
mod edge;
mod envelope;
mod host;
mod order;
pub mod proto;

pub use edge::EdgeNode;
pub(super) use host::Host;

const NAMESPACE: &str = "spBv1.0";
/// The metric that pairs a death with its birth.
const BIRTH_NUMBER: &str = "bdSeq";
const REBIRTH: &str = "Node Control/Rebirth";

/// `spBv1.0/<group>/<verb>/<node>[/<device>]`
#[derive(Clone, Copy, Debug)]
struct Topic<'a> {
    group: &'a str,
    verb: &'a str,
    node: &'a str,
    device: Option<&'a str>,
}

impl<'a> Topic<'a> {
    fn parse(topic: &'a str) -> Option<Self> {
        let mut levels = topic.strip_prefix(NAMESPACE)?.strip_prefix('/')?.split('/');
        let topic = Self { group: levels.next()?, verb: levels.next()?, node: levels.next()?, device: levels.next() };
        levels.next().is_none().then_some(topic)
    }
}

fn node_topic(group: &str, verb: &str, node: &str) -> String {
    format!("{NAMESPACE}/{group}/{verb}/{node}")
}

/// Whether a filter matches every message of the nodes that it matches at all.
pub(super) fn covers_whole_nodes(filter: &str) -> bool {
    let levels: Vec<_> = filter.split('/').collect();
    matches!(levels[..], ["#"] | [_, "#"] | [_, _, "#"] | [_, _, "+", "#"] | [_, _, "+", _, "#"])
}
