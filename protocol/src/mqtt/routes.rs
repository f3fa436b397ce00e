//! Matches topics to subscribers, at a cost that does not grow with their number, and validates topics and filters.

use anyhow::{Result, ensure};
use foldhash::HashMap;

const MAX_TOPIC_BYTES: usize = 1024;

/// A trie of topic filters, with one topic level on each edge.
#[derive(Debug, Default)]
pub struct Routes {
    named: HashMap<String, Routes>,
    /// Below a `+`.
    any: Option<Box<Routes>>,
    /// Subscribers whose filter ends here, and those whose filter ends here in `#`.
    ending: Vec<usize>,
    open_ended: Vec<usize>,
}

impl Routes {
    pub fn insert(&mut self, filter: &str, subscriber: usize) {
        let mut node = self;
        for level in without_group(filter).split('/') {
            node = match level {
                "#" => return node.open_ended.push(subscriber),
                "+" => node.any.get_or_insert_default(),
                name => node.named.entry(name.to_owned()).or_default(),
            };
        }
        node.ending.push(subscriber);
    }

    /// Replaces `found` with the subscribers of `topic`, each once.
    pub fn find(&self, topic: &str, found: &mut Vec<usize>) {
        found.clear();
        self.collect(Some(topic), found);
        found.sort_unstable();
        found.dedup();
    }

    fn collect(&self, levels: Option<&str>, found: &mut Vec<usize>) {
        found.extend(&self.open_ended);
        let Some(levels) = levels else { return found.extend(&self.ending) };
        let (level, rest) = levels.split_once('/').map_or((levels, None), |(level, rest)| (level, Some(rest)));
        for node in self.named.get(level).into_iter().chain(self.any.as_deref()) {
            node.collect(rest, found);
        }
    }
}

/// Whether this is a shared subscription, whose messages the broker divides among a group of subscribers.
pub fn is_shared(filter: &str) -> bool {
    filter.starts_with("$share/")
}

pub fn without_group(filter: &str) -> &str {
    filter.strip_prefix("$share/").map_or(filter, |rest| rest.split_once('/').map_or("", |(_, filter)| filter))
}

/// Brokers hang up on control characters.
fn is_sendable(text: &str) -> bool {
    (1..=MAX_TOPIC_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

pub fn validate_filter(filter: &str) -> Result<()> {
    let is_valid = is_sendable(filter) && rumqttc::valid_filter(without_group(filter));
    ensure!(
        is_valid,
        "{filter:?} is not a topic filter; `+` stands for one whole level, and `#` for all the last ones"
    );
    Ok(())
}

pub fn validate_topic(topic: &str) -> Result<()> {
    ensure!(
        is_sendable(topic) && rumqttc::valid_topic(topic),
        "{topic:?} is not a topic to publish on; leave out `+` and `#`"
    );
    Ok(())
}

/// For a name that becomes one level of a topic.
pub fn validate_level(what: &str, name: &str) -> Result<()> {
    let is_valid = is_sendable(name) && name.len() <= 128 && !name.contains(['/', '+', '#']);
    ensure!(is_valid, "{what} {name:?} cannot be part of a topic; give 1 to 128 bytes without `/`, `+` or `#`");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_finds_each_matching_subscriber_once() {
        let mut routes = Routes::default();
        let filters = [("a/b", 0), ("a/+", 1), ("a/#", 1), ("#", 2), ("$share/g/a/+/c", 3), ("te/+///m", 4)];
        filters.into_iter().for_each(|(filter, subscriber)| routes.insert(filter, subscriber));
        let cases: [(_, &[usize]); 5] =
            [("a/b", &[0, 1, 2]), ("a", &[1, 2]), ("a/x/c", &[1, 2, 3]), ("te/d///m", &[2, 4]), ("é", &[2])];
        let mut found = Vec::new();
        for (topic, subscribers) in cases {
            routes.find(topic, &mut found);
            assert_eq!(found, subscribers, "{topic}");
        }
    }
}
