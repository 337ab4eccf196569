//! `--wait-ready`: waits until each workload has as many ready pods as it would have had.

use std::collections::BTreeMap;
use std::time::Duration;

use super::node_context::NodeContext;
use super::replicas::{WorkloadKey, WorkloadPods};
use super::report::{DrainError, Report, Wait};
use crate::api::Pod;
use crate::ops::failure::Failure;
use crate::ops::runtime::try_join_all;

/// How long a controller of an unknown kind gets to make a new pod. Some, such as a workflow's, never do.
pub(super) const TIME_TO_REPLACE: Duration = Duration::from_secs(20);

/// The replacements that one node's drain waits for.
pub(super) struct Replacements<'a> {
    node: &'a NodeContext,
    awaited: Vec<Awaited>,
}

struct Awaited {
    workload: WorkloadPods,
    /// One of its evicted pods.
    pod: Pod,
    wanted: usize,
    /// Its pods before the evictions, ready or not.
    active_before: usize,
}

impl<'a> Replacements<'a> {
    /// To be called before any eviction, so that a replica which stays, and is not ready, is not waited for.
    pub(super) async fn count(node: &'a NodeContext, to_evict: Vec<Pod>) -> Result<Self, DrainError> {
        let cx = &node.cx;
        let mut by_workload = BTreeMap::new();
        for pod in to_evict.into_iter().filter(|_| cx.options.wait_ready) {
            let waits_for_node = |key: WorkloadKey| node.waiting.iter().any(|(waiting, _)| *waiting == key);
            let is_excused =
                WorkloadKey::of(&pod).is_some_and(waits_for_node) || (cx.options.excuses_unready && !pod.ready);
            let Some(workload) = (!is_excused).then(|| cx.replicas.of(&pod)).flatten() else { continue };
            let unready = usize::from(!pod.ready);
            let entry = by_workload.entry(workload.key.clone());
            entry.or_insert(Awaited { workload, pod, wanted: 0, active_before: 0 }).wanted += unready;
        }
        try_join_all(by_workload.values().map(|awaited| awaited.workload.fresh())).await?;

        let mut ready_before = cx.ready_before.borrow_mut();
        for (key, awaited) in &mut by_workload {
            let most = ready_before.entry(key.clone()).or_default();
            *most = (awaited.wanted + awaited.workload.counts().serving).max(*most);
            awaited.wanted = *most;
            awaited.active_before = awaited.workload.counts().active;
        }
        Ok(Self { node, awaited: by_workload.into_values().collect() })
    }

    pub(super) async fn until_ready(&self) -> Result<(), DrainError> {
        self.node.waits.replace(self.awaited.iter().map(Awaited::wait).collect());
        let waits = self.awaited.iter().map(async |awaited| {
            self.until_recovered(awaited).await?;
            self.node.waits.borrow_mut().retain(|wait| !awaited.is_meant_by(wait));
            Ok(())
        });
        try_join_all(waits).await
    }

    async fn until_recovered(&self, awaited: &Awaited) -> Result<(), Failure> {
        let Awaited { workload, pod, wanted, active_before } = awaited;
        let runtime = self.node.cx.runtime();
        let mut idle_since = None;
        loop {
            workload.fresh().await?;
            let ready = workload.counts().serving;
            if ready >= *wanted {
                return Ok(());
            }
            if let Some(shown) = self.node.waits.borrow_mut().iter_mut().find(|wait| awaited.is_meant_by(wait)) {
                *shown = awaited.wait();
            }
            // A workload that has been scaled down or deleted meanwhile wants fewer.
            let Some((asked, true)) = workload.wanted() else {
                workload.read_wanted(pod).await;
                continue;
            };
            if asked.scale().is_some_and(|scale| ready >= scale as usize) {
                return Ok(());
            }
            let has_pod_starting = workload.counts().active > ready + active_before.saturating_sub(*wanted);
            if pod.owner_kind().is_some() || has_pod_starting {
                idle_since = None;
                workload.changed().await?;
                continue;
            }
            let give_up_at = *idle_since.get_or_insert(runtime.now()) + TIME_TO_REPLACE;
            if runtime.timeout_at(give_up_at, workload.changed()).await.transpose()?.is_none() {
                self.node.cx.report(Report::NotReplaced(awaited.wait()));
                return Ok(());
            }
        }
    }
}

impl Awaited {
    fn wait(&self) -> Wait {
        let WorkloadKey { namespace, kind, name } = self.workload.key.clone();
        Wait::Replacements { namespace, kind, name, ready: self.workload.counts().serving, wanted: self.wanted }
    }

    fn is_meant_by(&self, wait: &Wait) -> bool {
        let key = &self.workload.key;
        matches!(wait, Wait::Replacements { namespace, kind, name, .. }
            if (namespace, kind, name) == (&key.namespace, &key.kind, &key.name))
    }
}
