//! All that is said about a plan, in order. The terminal and the report both draw this, so neither can say less.

pub(super) mod rows;
mod section;
pub(super) mod sections;
pub(super) mod survival;
mod verdict;

pub(super) use section::{Advice, Form, Name, Section, Tone};
use taintctl_core::answers::plan::{Dip, Eviction, NodeStep};
pub(super) use verdict::Verdict;

use super::Forecast;

pub(super) enum Part<'p> {
    Section(Section),
    /// The worst first.
    ReadyReplicas(Vec<&'p Dip>),
    /// Those of a roll.
    Nodes(&'p [NodeStep]),
    /// In the order of time.
    Timeline(Vec<&'p Eviction>),
}

impl Part<'_> {
    fn is_empty(&self) -> bool {
        match self {
            Self::Section(section) => section.entries.is_empty(),
            Self::ReadyReplicas(dips) => dips.is_empty(),
            Self::Nodes(steps) => steps.is_empty(),
            Self::Timeline(evictions) => evictions.is_empty(),
        }
    }
}

pub(super) struct Outline<'p> {
    pub(super) verdict: Verdict,
    /// In the order that a person needs them: the workloads, the trouble, then pod by pod. None is empty.
    pub(super) parts: Vec<Part<'p>>,
    /// How long it takes, and on what assumptions.
    pub(super) closing: Option<String>,
}

impl<'p> Outline<'p> {
    /// With `full` every node is named.
    pub(super) fn of(forecast: &'p Forecast<'_>, full: bool) -> Self {
        let plan = &forecast.plan;
        let mut parts =
            Vec::from_iter(plan.schedule.iter().flat_map(|it| sections::undone(plan.cluster, it)).map(Part::Section));
        parts.push(Part::ReadyReplicas(rows::worst_first(plan)));
        let sections = (sections::pods_in_trouble(plan).into_iter())
            .chain([
                sections::without_replicas(plan),
                sections::stranded(plan),
                sections::broken_budgets(plan),
                sections::stops(plan),
            ])
            .chain(sections::waits(plan))
            .chain([sections::gaps(plan, full)])
            .chain(sections::relief(plan))
            .chain(plan.schedule.as_ref().map(sections::done_already));
        parts.extend(sections.map(Part::Section));
        parts.extend(plan.schedule.as_ref().map(|schedule| Part::Nodes(&schedule.steps)));
        let mut in_time = Vec::from_iter(&plan.evictions);
        in_time.sort_by_key(|eviction| eviction.after);
        parts.push(Part::Timeline(in_time));
        parts.retain(|part| !part.is_empty());
        Self { verdict: Verdict::of(forecast), parts, closing: verdict::closing(forecast) }
    }
}
