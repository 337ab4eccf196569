//! `eviction-pending`.

use hashbrown::HashMap;

use super::finding::Finding;
use super::rule::Rule;
use super::subject::{Scope, Subject};
use super::wording::name_taints;
use crate::api::prose::{agree, count, span};
use crate::api::taint::Effect;
use crate::api::time::Time;
use crate::kube::taint_eviction::{Deadline, EvictionMachine, Evictor};
use crate::state::{Cluster, PodId};

pub(super) struct Countdowns {
    now: Time,
    deadlines: HashMap<PodId, Deadline>,
}

impl Countdowns {
    pub(super) fn new(cluster: &Cluster, scope: Scope<'_>) -> Self {
        let mut deadlines = HashMap::new();
        let evicting = cluster.fleet.by_taints(|taints| taints.iter().any(|taint| taint.effect == Effect::NoExecute));
        for node in evicting.iter() {
            let pods = cluster.pods_on(node).iter().map(|&id| (id, &cluster[id])).filter(|(_, pod)| pod.is_active());
            // Only taintctl's controller leaves a record of its clocks.
            let policy =
                if cluster.fleet[node].marks.clocks.is_empty() { Evictor::Kubernetes } else { Evictor::Taintctl };
            let machine = EvictionMachine::replay(policy, &cluster.fleet[node], pods, scope.now);
            deadlines.extend(machine.deadlines().filter_map(|(_, &pod)| Some((pod, machine.deadline(&pod)?.clone()))));
        }
        Self { now: scope.now, deadlines }
    }

    pub(super) fn check<'a>(&self, subject: &Subject<'a>) -> Option<Finding<'a>> {
        let (cluster, fleet) = (subject.cluster, &subject.cluster.fleet);
        let running: Vec<_> = subject.pods.iter().filter_map(|&pod| Some((pod, self.deadlines.get(&pod)?))).collect();
        let &(pod, first) = running.iter().min_by_key(|(_, deadline)| deadline.at)?;
        let nodes = fleet.set_of(running.iter().filter_map(|&(pod, _)| cluster.node_of(pod)));
        let taint = &first.reason.taint;
        let is_dated = fleet[cluster.node_of(pod)?].taints.iter().any(|it| it.taint == *taint && it.added.is_some());

        let (pods, place) = (count(running.len(), "pod"), fleet.describe(&nodes));
        let lead = agree(running.len(), "", "the first ");
        let (when, fix) = if first.at > self.now {
            let bound = if is_dated { "in" } else { "within" };
            (
                format!("will be evicted, {lead}{bound} {}", span(first.at.since(self.now))),
                "remove the taint in time, or let it go",
            )
        } else {
            let late =
                if is_dated { format!(" {} ago", span(self.now.since(first.at))) } else { " already".to_owned() };
            (
                format!("should have been evicted{late}"),
                "see that a taint eviction controller is running and can delete pods",
            )
        };
        let message = format!("{pods} on {place} {when}, for {}", name_taints([taint]));
        Some(subject.finding(Rule::EvictionPending, message, fix).on_nodes(nodes))
    }
}
