//! What a consistency model has learnt, as sentences and short equations in the plant's units.

mod picture;
mod sentences;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use levee_onnx::checks::Checks;
use levee_onnx::{Graph, ModelFile};
use levee_shared::{Form, Manifest, When};

pub use self::picture::Picture;
use self::sentences::Reader;

/// One thing that is checked.
pub struct Statement {
    pub text: String,
    /// What it would not notice.
    pub miss: String,
}

pub struct Section {
    pub title: &'static str,
    pub statements: Vec<Statement>,
}

pub struct Explanation<'a> {
    manifest: &'a Manifest,
    graph: &'a Checks,
}

impl<'a> Explanation<'a> {
    pub fn new(file: &'a ModelFile) -> Result<Self> {
        let Graph::Checks(graph) = &file.graph else {
            bail!(
                "only a consistency model is made of checks that can be put into words, and this one is {}",
                file.manifest.kind
            )
        };
        Ok(Self { manifest: &file.manifest, graph })
    }

    /// Every check on `signals`; or, without any, the plainest of each kind on each signal.
    pub fn sections(&self, signals: &[usize]) -> Vec<Section> {
        let of = |is_wanted: &dyn Fn(&Reader<'_>) -> bool| -> Vec<Statement> {
            let concerns = |reader: &Reader<'_>| match reader.check.form {
                Form::Rule | Form::Balance => reader.check.support.iter().any(|tap| signals.contains(&tap.signal)),
                _ => signals.contains(&reader.target),
            };
            let mut readers: Vec<_> =
                self.readers().filter(|it| is_wanted(it) && (signals.is_empty() || concerns(it))).collect();
            readers.sort_by(|a, b| a.target.cmp(&b.target).then(a.looseness().total_cmp(&b.looseness())));
            if signals.is_empty() {
                readers.dedup_by(|next, kept| next.target == kept.target && next.check.form != Form::Rule);
            }
            readers.iter().map(Reader::statement).collect()
        };
        let is_range = |it: &Reader<'_>| matches!(it.check.form, Form::Range | Form::Idle);
        let sections = [
            ("Your limits and rules", of(&|it| it.check.form == Form::Rule)),
            ("Control rules", self.control_rules(signals)),
            ("Balances", of(&|it| it.check.form == Form::Balance)),
            (
                "Relations",
                of(&|it| it.check.form == Form::Relation && !(signals.is_empty() && it.check.is_on_one_signal())),
            ),
            (
                "Ranges",
                of(&|it| is_range(it) && it.check.gate.is_none_or(|gate| !signals.is_empty() && gate.when == When::On)),
            ),
            ("Steps", of(&|it| it.check.form == Form::Step)),
            ("Times", of(&|it| it.check.form == Form::Dwell)),
        ];
        let sections = sections.into_iter().map(|(title, statements)| Section { title, statements });
        sections.filter(|section| !section.statements.is_empty()).collect()
    }

    /// For each signal, the others that its tightest relation reads.
    pub fn picture(&self) -> Picture<'a> {
        let mut relations: Vec<_> = self
            .readers()
            .filter(|it| matches!(it.check.form, Form::Relation | Form::Balance) && !it.check.is_on_one_signal())
            .collect();
        relations.sort_by(|a, b| a.looseness().total_cmp(&b.looseness()));
        let mut witnesses = BTreeMap::new();
        for (rank, reader) in relations.iter().enumerate() {
            let is_tightest = relations[..rank].iter().all(|other| other.target != reader.target);
            for witness in reader.check.signals().into_iter().filter(|&signal| signal != reader.target) {
                witnesses.entry((reader.target, witness)).or_insert(is_tightest);
            }
        }
        Picture { signals: &self.manifest.signals, witnesses }
    }

    /// The start and the stop of one pump on one level make one sentence.
    fn control_rules(&self, signals: &[usize]) -> Vec<Statement> {
        let mut rules: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for reader in self.readers() {
            if let Some(gate) = reader.check.gate.filter(|gate| gate.is_about_switching()) {
                rules.entry((reader.target, gate.signal)).or_default().push(reader);
            }
        }
        rules.retain(|(level, pump), _| signals.is_empty() || signals.contains(level) || signals.contains(pump));
        // A pump's flow and current switch with its status, and would only say the same again.
        let is_status = |pump: usize| self.manifest.signals[pump].is_discrete();
        let by_status: Vec<_> = rules.iter().filter(|((_, pump), _)| is_status(*pump)).flat_map(|(_, it)| it).collect();
        let is_repeat = |reader: &Reader<'_>| by_status.iter().any(|other| other.has_the_set_point_of(reader));
        let repeats = rules.iter().filter(|((_, pump), readers)| !is_status(*pump) && readers.iter().all(is_repeat));
        let repeats: Vec<_> = repeats.map(|(key, _)| *key).collect();
        rules.retain(|key @ (_, pump), _| signals.contains(pump) || !repeats.contains(key));
        rules.into_values().map(sentences::control_rule).collect()
    }

    fn readers(&self) -> impl Iterator<Item = Reader<'a>> {
        (0..self.manifest.checks.len()).filter_map(|index| Reader::new(index, self.manifest, self.graph))
    }
}
