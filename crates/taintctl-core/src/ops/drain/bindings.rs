//! Waits until the replacements of evicted pods have nodes.

use std::collections::BTreeMap;

use super::node_context::NodeContext;
use super::replicas::{Counts, WorkloadKey, WorkloadPods};
use super::report::Wait;
use super::wait_ready::TIME_TO_REPLACE;
use crate::api::Pod;
use crate::kube::owners::returns_with_node;
use crate::ops::failure::Failure;
use crate::ops::keys::PodKey;
use crate::ops::runtime::try_join_all;

pub(super) struct Bindings<'a> {
    node: &'a NodeContext,
    awaited: Vec<Awaited>,
}

struct Awaited {
    workload: WorkloadPods,
    pods: Vec<Pod>,
    /// The workload's counts before the evictions.
    bindings: u64,
    unbound: usize,
    serving: usize,
}

impl<'a> Bindings<'a> {
    /// To be called before the pods are evicted. It leaves out those that are not expected to get a node now.
    pub(super) async fn before(node: &'a NodeContext, pods: Vec<Pod>) -> Result<Self, Failure> {
        let mut by_workload: BTreeMap<WorkloadKey, Awaited> = BTreeMap::new();
        for pod in pods.into_iter().filter(|pod| !pod.is_expendable() && !returns_with_node(pod)) {
            let waits_for_node = |it: &WorkloadPods| {
                node.waiting.iter().any(|(key, own)| *key == it.key && (!pod.is_stateful() || *own == PodKey::of(&pod)))
            };
            let Some(workload) = node.cx.replicas.of(&pod).filter(|it| !waits_for_node(it)) else { continue };
            let key = workload.key.clone();
            by_workload
                .entry(key)
                .or_insert(Awaited { workload, pods: Vec::new(), bindings: 0, unbound: 0, serving: 0 })
                .pods
                .push(pod);
        }
        try_join_all(by_workload.values().map(|awaited| awaited.workload.fresh())).await?;
        for awaited in by_workload.values_mut() {
            let counts = awaited.workload.counts();
            (awaited.bindings, awaited.unbound, awaited.serving) = (counts.bindings, counts.unbound, counts.serving);
        }
        Ok(Self { node, awaited: by_workload.into_values().collect() })
    }

    pub(super) async fn until_bound(&self) -> Result<(), Failure> {
        for awaited in &self.awaited {
            let WorkloadKey { namespace, kind, name } = awaited.workload.key.clone();
            self.node.waits.replace(vec![Wait::Binding { namespace, kind, name }]);
            self.until_bound_for(awaited).await?;
            self.node.note_progress(self.node.cx.runtime().now());
        }
        self.node.waits.take();
        Ok(())
    }

    /// Until each workload has as many ready pods as before, or as it still has pods.
    pub(super) async fn until_ready(&self) -> Result<(), Failure> {
        for Awaited { workload, serving, .. } in &self.awaited {
            let WorkloadKey { namespace, kind, name } = workload.key.clone();
            self.node.waits.replace(vec![Wait::Replacements {
                namespace,
                kind,
                name,
                ready: workload.counts().serving,
                wanted: *serving,
            }]);
            let is_short = |counts: &Counts| counts.serving < counts.active.min(*serving);
            while workload.fresh().await.map(|()| is_short(&workload.counts()))? {
                workload.changed().await?;
            }
            self.node.note_progress(self.node.cx.runtime().now());
        }
        self.node.waits.take();
        Ok(())
    }

    async fn until_bound_for(&self, awaited: &Awaited) -> Result<(), Failure> {
        let (workload, pod, runtime) = (&awaited.workload, &awaited.pods[0], self.node.cx.runtime());
        let give_up_at = runtime.now() + TIME_TO_REPLACE;
        loop {
            workload.fresh().await?;
            if awaited.is_bound() {
                return Ok(());
            }
            // A workload that has been scaled down or deleted meanwhile wants fewer.
            let Some((wanted, true)) = workload.wanted() else {
                workload.read_wanted(pod).await;
                continue;
            };
            let (active, unbound) = (workload.counts().active, workload.counts().unbound);
            let has_left =
                awaited.pods.iter().all(|pod| workload.member(&PodKey::of(pod)).is_none_or(|it| !it.is_active()));
            if has_left && wanted.scale().is_some_and(|scale| active - unbound >= scale as usize) {
                return Ok(());
            } else if is_surely_replaced(pod) && (pod.owner_kind().is_some() || unbound > awaited.unbound) {
                workload.changed().await?;
            } else if runtime.timeout_at(give_up_at, workload.changed()).await.transpose()?.is_none() {
                return Ok(());
            }
        }
    }
}

impl Awaited {
    /// Only a StatefulSet's pod can be told to replace a certain one.
    fn is_bound(&self) -> bool {
        let counts = self.workload.counts();
        if !self.pods[0].is_stateful() {
            return counts.bindings - self.bindings >= self.pods.len() as u64 && counts.unbound <= self.unbound;
        }
        self.pods
            .iter()
            .all(|pod| !counts.members.contains(&PodKey::of(pod)) && counts.bound_names.contains(&*pod.meta.name))
    }
}

/// A Job may have failed, and whatever has kept a pod unready may keep its replacement from a node.
pub(super) fn is_surely_replaced(pod: &Pod) -> bool {
    pod.ready && !pod.runs_to_completion()
}
