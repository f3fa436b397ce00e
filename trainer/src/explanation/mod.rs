//! What a consistency model has learnt, as sentences and short equations in the plant's units.

mod grid;
mod sentences;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use levee_onnx::checks::Checks;
use levee_onnx::{Graph, ModelFile};
use levee_shared::{Check, Form, Manifest, When};

pub use self::grid::DependencyGrid;
use self::sentences::CheckView;

/// One check, or one control rule, in words.
pub struct Statement {
    pub text: String,
    /// What the check would not detect.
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

    /// Every check on `signals`. If that is empty, an overview: the most informative check of each kind on each signal.
    pub fn sections(&self, signals: &[usize]) -> Vec<Section> {
        let is_overview = signals.is_empty();
        let is_relation = |check: &Check| check.form == Form::Relation && !(is_overview && check.is_on_one_signal());
        let is_range = |check: &Check| {
            let is_shown = check.gate.is_none_or(|gate| !is_overview && gate.when == When::On);
            matches!(check.form, Form::Range | Form::Idle) && is_shown
        };
        let of_form = |form: Form| self.statements(signals, |check| check.form == form);
        let sections = [
            ("Your limits and rules", of_form(Form::Rule)),
            ("Control rules", self.control_rules(signals)),
            ("Balances", of_form(Form::Balance)),
            ("Relations", self.statements(signals, is_relation)),
            ("Ranges", self.statements(signals, is_range)),
            ("Steps", of_form(Form::Step)),
            ("Times", of_form(Form::Dwell)),
        ];
        let sections = sections.into_iter().map(|(title, statements)| Section { title, statements });
        sections.filter(|section| !section.statements.is_empty()).collect()
    }

    fn statements(&self, signals: &[usize], is_wanted: impl Fn(&Check) -> bool) -> Vec<Statement> {
        let mut views: Vec<_> = self.views().filter(|view| is_wanted(view.check)).collect();
        views.retain(|view| match view.check.form {
            _ if signals.is_empty() => true,
            Form::Rule | Form::Balance => view.check.support.iter().any(|tap| signals.contains(&tap.signal)),
            _ => signals.contains(&view.target),
        });
        views.sort_by(|a, b| a.target.cmp(&b.target).then(a.looseness().total_cmp(&b.looseness())));
        if signals.is_empty() {
            views.dedup_by(|next, kept| next.target == kept.target && next.check.form != Form::Rule);
        }
        views.iter().map(CheckView::statement).collect()
    }

    pub fn dependency_grid(&self) -> DependencyGrid<'a> {
        let mut relations: Vec<_> = self.views().filter(|view| !view.check.is_on_one_signal()).collect();
        relations.retain(|view| matches!(view.check.form, Form::Relation | Form::Balance));
        relations.sort_by(|a, b| a.looseness().total_cmp(&b.looseness()));
        let mut predictors = BTreeMap::new();
        for (rank, view) in relations.iter().enumerate() {
            let is_tightest = relations[..rank].iter().all(|other| other.target != view.target);
            for predictor in view.check.signals().into_iter().filter(|&signal| signal != view.target) {
                predictors.entry((view.target, predictor)).or_insert(is_tightest);
            }
        }
        DependencyGrid { signals: &self.manifest.signals, predictors }
    }

    /// The switching rules, with one sentence for a pump's start and stop on the same level.
    fn control_rules(&self, signals: &[usize]) -> Vec<Statement> {
        let mut rules: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for view in self.views() {
            if let Some(gate) = view.check.gate.filter(|gate| gate.is_switching_rule()) {
                rules.entry((view.target, gate.signal)).or_default().push(view);
            }
        }
        rules.retain(|(level, pump), _| signals.is_empty() || signals.contains(level) || signals.contains(pump));
        // A pump's flow and current switch with its status, so their rules would only repeat the status's rule.
        let is_status = |pump: usize| self.manifest.signals[pump].is_discrete();
        let status_rules: Vec<_> =
            rules.iter().filter(|((_, pump), _)| is_status(*pump)).flat_map(|(_, it)| it).collect();
        let is_repeat = |view: &CheckView<'_>| status_rules.iter().any(|other| other.has_same_set_point(view));
        let repeats = rules.iter().filter(|((_, pump), views)| !is_status(*pump) && views.iter().all(is_repeat));
        let repeats: Vec<_> = repeats.map(|(key, _)| *key).collect();
        rules.retain(|key @ (_, pump), _| signals.contains(pump) || !repeats.contains(key));
        rules.into_values().map(sentences::control_rule).collect()
    }

    fn views(&self) -> impl Iterator<Item = CheckView<'a>> {
        (0..self.manifest.checks.len()).filter_map(|index| CheckView::new(index, self.manifest, self.graph))
    }
}
