//! Which nodes a pod asks for: its node selector and node affinity.

use serde::{Deserialize, Serialize};

use crate::api::labels::{Labels, Requirement, Selector};

/// One node selector term. Everything in it must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Term {
    pub labels: Selector,
    /// `matchFields`, which can only test the node's name.
    pub names: Box<[Requirement]>,
}

impl Term {
    /// An empty term matches no node, and neither does one that Kubernetes cannot parse.
    pub(crate) fn is_usable(&self) -> bool {
        !(self.labels.is_empty() && self.names.is_empty()) && self.labels.0.iter().all(Requirement::is_well_formed)
    }

    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        self.labels.matches(labels) && self.names.iter().all(|test| test.accepts(Some(name))) && self.is_usable()
    }

    fn first_unmet(&self, name: &str, labels: &Labels) -> Option<&Requirement> {
        let by_label = self.labels.0.iter().find(|test| !test.matches(labels) || !test.is_well_formed());
        by_label.or_else(|| self.names.iter().find(|test| !test.accepts(Some(name))))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeChoice {
    pub selector: Labels,
    /// One of these terms must hold. `None` asks for nothing, and an empty list matches no node.
    pub required: Option<Box<[Term]>>,
    /// Each with its weight.
    pub preferred: Box<[(u32, Term)]>,
}

/// A part of a [`NodeChoice`] that a node fails.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Unmet {
    Selector(Requirement),
    /// The first failing requirement of each term that has any.
    Affinity(Vec<Requirement>),
}

impl NodeChoice {
    pub(crate) fn preferred_terms(&self) -> impl Iterator<Item = &Term> {
        self.preferred.iter().map(|(_, term)| term)
    }

    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        self.unmet(name, labels).is_empty()
    }

    pub(crate) fn unmet(&self, name: &str, labels: &Labels) -> Vec<Unmet> {
        let mut unmet: Vec<_> =
            self.selector.requirements().filter(|test| !test.matches(labels)).map(Unmet::Selector).collect();
        if let Some(terms) = &self.required
            && !terms.iter().any(|term| term.matches(name, labels))
        {
            unmet.push(Unmet::Affinity(
                terms.iter().filter_map(|term| term.first_unmet(name, labels)).cloned().collect(),
            ));
        }
        unmet
    }

    /// The choice as alternatives, each a list of label requirements.
    pub(crate) fn alternatives(&self) -> Vec<Vec<Requirement>> {
        let with_selector = |term: &Term| self.selector.requirements().chain(term.labels.0.iter().cloned()).collect();
        match &self.required {
            None => vec![with_selector(&Term::default())],
            Some(terms) => terms.iter().filter(|term| term.is_usable()).map(with_selector).collect(),
        }
    }
}

impl std::fmt::Display for Unmet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Selector(requirement) => write!(f, "nodeSelector wants {requirement}"),
            Self::Affinity(wanted) if wanted.is_empty() => write!(f, "node affinity has only empty terms"),
            Self::Affinity(wanted) => {
                let wanted: Vec<_> = wanted.iter().map(Requirement::to_string).collect();
                write!(f, "node affinity wants {}", wanted.join(" or "))
            }
        }
    }
}
