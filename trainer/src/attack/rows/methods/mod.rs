//! The published methods, each as its authors describe it but kept within the attacker's limits.

pub mod carlini_wagner;
pub mod deepfool;
pub mod fgsm;
pub mod jsma;
pub mod lbfgs;
pub mod paper;
pub mod pgd;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::{Attempt, FeasibleSet, Target};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// The worst case for each row over the strongest methods that fit the model
    #[default]
    Default,
    /// The default's part that reads the model's gradients or trees
    WhiteBox,
    /// The default's part that only asks for scores
    BlackBox,
    /// The first paper's sign-gradient concealment
    Paper,
    /// One step against the sign of the gradient
    Fgsm,
    /// Projected gradient descent
    Pgd,
    /// The most salient signal at each step
    Jsma,
    /// Steps to the linearised threshold
    Deepfool,
    /// Carlini and Wagner's L2 attack
    #[value(alias = "cw")]
    CarliniWagner,
    /// Box-constrained L-BFGS
    #[value(alias = "l-bfgs")]
    Lbfgs,
    /// Rows from a GAN that has learned the normal rows
    Gan,
    /// A search through a forest's own splits
    Tree,
}

pub(super) type Algorithm = fn(&mut dyn Target, &[FeasibleSet<'_>]) -> Result<Vec<Attempt>>;

impl Method {
    /// The methods that need nothing but gradients, and take few steps.
    pub(super) const TEXTBOOK: [(Self, Algorithm); 6] = [
        (Self::Fgsm, fgsm::run),
        (Self::Pgd, pgd::run),
        (Self::Deepfool, deepfool::run),
        (Self::Jsma, jsma::run),
        (Self::Lbfgs, lbfgs::run),
        (Self::CarliniWagner, carlini_wagner::run),
    ];

    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// Whether this is Levee's own search, or a part of that search.
    pub(super) fn is_search(self) -> bool {
        matches!(self, Self::Default | Self::WhiteBox | Self::BlackBox)
    }

    pub(super) fn textbook(self) -> Option<Algorithm> {
        Self::TEXTBOOK.into_iter().find(|&(method, _)| method == self).map(|(_, run)| run)
    }
}
