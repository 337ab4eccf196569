//! A heading with a list of things, and what is said of each.

use std::collections::BTreeSet;

use taintctl_core::api::ObjectRef;
use taintctl_core::state::{Cluster, PodId};

#[derive(Clone, Copy)]
pub(in crate::render) enum Tone {
    Bad,
    Risky,
    Good,
    Plain,
}

pub(in crate::render) enum Name {
    Pod(PodId),
    Node(String),
    /// With its kind.
    Object(String),
}

impl Name {
    pub(super) fn object(object: ObjectRef<'_>) -> Self {
        Self::Object(object.to_string())
    }

    pub(in crate::render) fn text(&self, cluster: &Cluster) -> String {
        match self {
            Self::Pod(pod) => cluster[*pod].meta.to_string(),
            Self::Node(text) | Self::Object(text) => text.clone(),
        }
    }
}

pub(in crate::render) struct Entry {
    pub(in crate::render) names: Vec<Name>,
    pub(in crate::render) detail: String,
    /// The workloads that cause it, where the names are nodes.
    pub(in crate::render) due_to: BTreeSet<String>,
}

/// How a terminal lays the entries out.
#[derive(Clone, Copy)]
pub(in crate::render) enum Form {
    /// The names, and the detail under them.
    Grouped,
    /// The detail reads on from the name.
    Sentences,
}

pub(in crate::render) enum Advice {
    Sentence(String),
    /// Lines of YAML to paste.
    Snippet(Vec<String>),
}

pub(in crate::render) struct Section {
    pub(in crate::render) tone: Tone,
    pub(in crate::render) title: &'static str,
    pub(in crate::render) form: Form,
    /// How many entries a terminal shows without `--full`, and how many names of each.
    pub(in crate::render) usual_entries: usize,
    pub(in crate::render) usual_names: usize,
    pub(in crate::render) entries: Vec<Entry>,
    pub(in crate::render) advice: Vec<Advice>,
}

impl Section {
    pub(super) fn grouped(tone: Tone, title: &'static str, entries: impl IntoIterator<Item = Entry>) -> Self {
        let entries = entries.into_iter().filter(|it| !it.names.is_empty()).collect();
        Self { tone, title, form: Form::Grouped, usual_entries: 5, usual_names: 4, entries, advice: Vec::new() }
    }

    pub(super) fn sentences(tone: Tone, title: &'static str, entries: impl IntoIterator<Item = Entry>) -> Self {
        Self { form: Form::Sentences, ..Self::grouped(tone, title, entries) }
    }

    pub(super) fn names(tone: Tone, title: &'static str, names: impl IntoIterator<Item = Name>) -> Self {
        Self::sentences(tone, title, [Entry::of_all(names, "")])
    }
}

impl Entry {
    pub(super) fn of(name: Name, detail: impl ToString) -> Self {
        Self::of_all([name], detail)
    }

    pub(super) fn of_all(names: impl IntoIterator<Item = Name>, detail: impl ToString) -> Self {
        Self { names: names.into_iter().collect(), detail: detail.to_string(), due_to: BTreeSet::new() }
    }
}
