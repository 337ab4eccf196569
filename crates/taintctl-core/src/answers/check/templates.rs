//! Which budgets would select the new pods of which workloads.

use hashbrown::HashMap;

use crate::api::labels::{Requirement, Test};
use crate::api::{Budget, Workload};
use crate::state::{Cluster, namespace_range};

/// Budgets and workloads are named by their places in the cluster's lists.
pub(super) struct Templates<'a> {
    workloads: &'a [Workload],
    by_budget: Vec<Vec<usize>>,
    by_workload: Vec<Vec<usize>>,
}

/// The workloads whose templates have a label, by namespace, key and value.
type ByLabel<'a> = HashMap<[&'a str; 3], Vec<usize>>;

impl<'a> Templates<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        let (budgets, workloads) = (&cluster.objects().budgets, &cluster.objects().workloads);
        let mut by_label = ByLabel::new();
        for (place, workload) in workloads.iter().enumerate().filter(|(_, it)| is_topmost(it)) {
            for (key, value) in workload.template.labels.iter() {
                by_label.entry([&workload.meta.namespace, key, value]).or_default().push(place);
            }
        }
        let mut templates = Self { workloads, by_budget: Vec::new(), by_workload: vec![Vec::new(); workloads.len()] };
        for (index, budget) in budgets.iter().enumerate() {
            let nearby = || namespace_range(workloads, |it| &it.meta, &budget.meta.namespace).collect();
            let mut selected = candidates(&by_label, budget).unwrap_or_else(nearby);
            selected.retain(|&it| is_topmost(&workloads[it]) && budget.selects(&workloads[it].template.labels));
            selected.iter().for_each(|&place| templates.by_workload[place].push(index));
            templates.by_budget.push(selected);
        }
        templates
    }

    /// The topmost workloads whose new pods the budget would select.
    pub(super) fn selected_by(&self, budget: usize) -> Vec<&'a Workload> {
        self.by_budget[budget].iter().map(|&place| &self.workloads[place]).collect()
    }

    /// The budgets that select any of the same templates, this one among them. Some may come twice.
    pub(super) fn shared_with(&self, budget: usize) -> impl Iterator<Item = usize> {
        self.by_budget[budget].iter().flat_map(|&place| &self.by_workload[place]).copied()
    }
}

fn is_topmost(workload: &Workload) -> bool {
    workload.owner.as_ref().is_none_or(|owner| owner.kind.is_none()) && !workload.is_over
}

/// The workloads that pass the budget's rarest `In` requirement, if it has one.
fn candidates<'a>(by_label: &ByLabel<'a>, budget: &'a Budget) -> Option<Vec<usize>> {
    let passing = |test: &'a Requirement| -> Vec<_> {
        let lists =
            test.values.iter().filter_map(|value| by_label.get(&[budget.meta.namespace.as_str(), &test.key, value]));
        lists.collect()
    };
    let by_test = budget.selector.as_ref()?.0.iter().filter(|test| test.test == Test::In).map(passing);
    let rarest = by_test.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>())?;
    let mut places: Vec<_> = rarest.into_iter().flatten().copied().collect();
    // A requirement may list a value twice.
    places.sort_unstable();
    places.dedup();
    Some(places)
}
