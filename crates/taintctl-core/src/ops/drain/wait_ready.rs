//! `--wait-ready`: waits until each workload has as many ready pods as it would have had.

use std::collections::BTreeMap;
use std::task::{Poll, ready};

use super::context::Context;
use super::replicas::WorkloadKey;
use super::report::Wait;
use crate::api::Pod;
use crate::ops::failure::Failure;

struct Awaited {
    /// One of its evicted pods.
    pod: Pod,
    wanted: usize,
    ready: usize,
}

#[derive(Default)]
pub(super) struct WaitReady(BTreeMap<WorkloadKey, Awaited>);

impl WaitReady {
    /// Before any eviction, so that a replica which stays, and is not ready, is not waited for.
    pub(super) fn count<'a>(cx: &mut Context, to_evict: impl Iterator<Item = &'a Pod>) -> Poll<Result<Self, Failure>> {
        let mut workloads = BTreeMap::new();
        for pod in to_evict.filter(|pod| pod.is_active()) {
            let Some(workload) = WorkloadKey::of(pod) else { continue };
            let awaited =
                workloads.entry(workload).or_insert_with(|| Awaited { pod: pod.clone(), wanted: 0, ready: 0 });
            awaited.wanted += usize::from(!pod.ready);
        }
        let mut all_counted = true;
        for (workload, awaited) in &mut workloads {
            match cx.replicas.ready(&mut cx.client, workload)? {
                Poll::Ready(ready) => awaited.wanted += ready,
                Poll::Pending => all_counted = false,
            }
        }
        if !all_counted {
            return Poll::Pending;
        }
        for (workload, awaited) in &mut workloads {
            let most = cx.ready_before.entry(workload.clone()).or_default();
            *most = awaited.wanted.max(*most);
            awaited.wanted = *most;
        }
        Poll::Ready(Ok(Self(workloads)))
    }

    pub(super) fn poll(&mut self, cx: &mut Context) -> Poll<Result<(), Failure>> {
        let mut done = Vec::new();
        for (workload, awaited) in &mut self.0 {
            if has_recovered(cx, workload, awaited)?.is_ready() {
                done.push(workload.clone());
            }
        }
        done.iter().for_each(|workload| _ = self.0.remove(workload));
        if self.0.is_empty() { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    pub(super) fn waits(&self) -> impl Iterator<Item = Wait> {
        self.0.iter().map(|(workload, &Awaited { ready, wanted, .. })| {
            let WorkloadKey { namespace, kind, name } = workload.clone();
            Wait::Replacements { namespace, kind, name, ready, wanted }
        })
    }
}

fn has_recovered(cx: &mut Context, workload: &WorkloadKey, awaited: &mut Awaited) -> Poll<Result<(), Failure>> {
    awaited.ready = ready!(cx.replicas.ready(&mut cx.client, workload))?;
    if awaited.ready >= awaited.wanted {
        return Poll::Ready(Ok(()));
    }
    // A workload that has been scaled down or deleted meanwhile wants fewer.
    match ready!(cx.replicas.scale(&mut cx.client, workload, &awaited.pod))? {
        Some(scale) if awaited.ready >= scale as usize => Poll::Ready(Ok(())),
        _ => Poll::Pending,
    }
}
