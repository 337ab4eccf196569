//! Holds a pod back while its workload has no available replica to spare.

use std::ops::Bound;
use std::time::Duration;

use super::node_context::NodeContext;
use super::replicas::{Outlook, Wanted, WorkloadPods};
use crate::Text;
use crate::api::time::Time;
use crate::api::{Pod, Workload};
use crate::ops::failure::Failure;
use crate::ops::keys::PodKey;
use crate::ops::pace::{Pace, TIME_TO_PULL, has_budget};
use crate::ops::runtime::or;
use crate::ops::store::Stored;

/// One pod that is to be evicted, among the other replicas.
pub(super) struct Pacing<'a> {
    pub(super) node: &'a NodeContext,
    pub(super) workload: &'a WorkloadPods,
    pub(super) pod: &'a Pod,
}

/// The pod must stay for now. Time alone may change that at `until`.
pub(super) struct Stay {
    until: Option<Time>,
}

impl Pacing<'_> {
    /// `None` if the pod may go at this very moment.
    pub(super) async fn must_stay(&self) -> Result<Option<Stay>, Failure> {
        let (cx, workload) = (&self.node.cx, self.workload);
        // Without the PDBs, every workload keeps its own pace.
        _ = cx.budgets.fresh().await;
        loop {
            workload.fresh().await?;
            // Either of the two watches may be the first to learn that it is ready.
            if !self.pod.ready && !workload.member(&PodKey::of(self.pod)).is_some_and(|pod| pod.is_healthy()) {
                return Ok(None);
            }
            cx.leaving.caught_up_with(&self.node.name, &self.node.version).await?;
            let Some((wanted, is_current)) = workload.wanted() else {
                workload.read_wanted(self.pod).await;
                continue;
            };
            if !workload.is_fresh() || !cx.leaving.is_fresh() {
                continue;
            }
            let (others, stay) = self.judge(&wanted);
            // A count that was read earlier is good enough to let a pod go while others serve.
            if is_current || (stay.is_none() && others > 0) {
                return Ok(stay);
            }
            workload.read_wanted(self.pod).await;
        }
    }

    /// Waits until the pod may have to stay no longer.
    pub(super) async fn changed(&self, stay: Stay) -> Result<(), Failure> {
        let (cx, runtime) = (&self.node.cx, self.node.cx.runtime());
        let state = || (self.workload.counts().changes, self.workload.counts().serving, cx.leaving.get().changes);
        let before = state();
        let is_due = || stay.until.is_some_and(|time| runtime.has_reached(time));
        or(runtime.wait_for(|| (state() != before || is_due()).then_some(Ok(()))), async {
            Err(self.workload.lost().await)
        })
        .await
    }

    /// Also returns how many other replicas are available.
    fn judge(&self, wanted: &Wanted) -> (u32, Option<Stay>) {
        let (cx, now) = (&self.node.cx, self.node.cx.runtime().now());
        let owner = if let Wanted::Replicas(owner) = wanted { Some(&**owner) } else { None };
        let min_ready = owner.map_or(Duration::ZERO, Workload::min_ready);
        let (available, next_available) = self.available(min_ready);
        let watched = self.workload.member(&PodKey::of(self.pod));
        let is_counted =
            watched.is_some_and(|pod| self.workload.counts().is_serving(&pod) && pod.is_available(min_ready, now));
        let others = available.saturating_sub(is_counted.into());

        let known = self.workload.counts().outlook;
        let mut outlook = known.unwrap_or_else(|| self.first_outlook());
        outlook.sure = outlook.sure.max(available);
        self.workload.counts_mut().outlook = Some(outlook);

        let scale = wanted.scale().unwrap_or(self.workload.counts().most_active as u32);
        let is_hopeful = now < outlook.overdue_at && outlook.hoped > outlook.sure;
        let pace = Pace::of(self.pod, owner, scale, outlook.has_budget);
        let floor = pace.floor(if is_hopeful { outlook.hoped } else { outlook.sure });
        let floor = floor.saturating_sub(self.pinned_beside()).max(1);
        let must_stay = cx.options.keep_up().covers_scale(scale) && others < floor;
        let until = next_available.into_iter().chain(is_hopeful.then_some(outlook.overdue_at)).min();
        (others, must_stay.then_some(Stay { until }))
    }

    /// The available replicas, and when the next that is ready will be one.
    fn available(&self, min_ready: Duration) -> (u32, Option<Time>) {
        let (counts, leaving) = (self.workload.counts(), self.node.cx.leaving.get());
        let is_elsewhere = |node: &&Text| **node != self.node.name;
        let on_leaving_nodes: usize = match leaving.nodes.len() < counts.serving_on.len() {
            true => leaving.nodes.iter().filter(is_elsewhere).filter_map(|node| counts.serving_on.get(node)).sum(),
            false => {
                let shared = counts.serving_on.iter().filter(|(node, _)| leaving.nodes.contains(*node));
                shared.filter(|(node, _)| is_elsewhere(node)).map(|(_, pods)| pods).sum()
            }
        };
        // Without `minReadySeconds` no clock is compared, so a node's that is ahead holds nothing up.
        let ripe = self.node.cx.runtime().now() - min_ready;
        let young =
            counts.serving_since.range((Bound::Excluded(ripe), Bound::Unbounded)).filter(|_| !min_ready.is_zero());
        let next = young.clone().next().map(|(&since, _)| since + min_ready);
        let unavailable = on_leaving_nodes + young.map(|(_, pods)| pods).sum::<usize>();
        (counts.serving.saturating_sub(unavailable) as u32, next)
    }

    /// A replica that was broken before the drain is not waited for. One that was starting is, for a while.
    fn first_outlook(&self) -> Outlook {
        let (cx, now) = (&self.node.cx, self.node.cx.runtime().now());
        let time_to_start = Duration::from_secs(self.pod.spec.probe_delay_seconds.into()) * 2 + TIME_TO_PULL;
        let counts = self.workload.counts();
        let members = || counts.members.iter().filter_map(|key| self.workload.member(key));
        let is_hoped_for = |pod: &Pod| match pod.is_active() {
            true => pod.ready || now.since(pod.arrived) < time_to_start,
            // A StatefulSet makes the next pod only once this one is gone.
            false => pod.is_stateful() && pod.is_terminating(),
        };
        let budgets_of = |pod: &Pod| Vec::from_iter(cx.budgets.stored_of(pod).iter().map(Stored::key));
        let own = if cx.options.disable_eviction { Vec::new() } else { budgets_of(self.pod) };
        let are_alike = || members().filter(|pod| pod.is_active()).all(|pod| budgets_of(&pod) == own);
        Outlook {
            has_budget: has_budget(self.pod, &own, are_alike),
            sure: 0,
            hoped: members().filter(|pod| is_hoped_for(pod)).count() as u32,
            overdue_at: now + time_to_start,
        }
    }

    /// The workload's other pods that wait for this node. They cannot be back before this one goes.
    fn pinned_beside(&self) -> u32 {
        let own = PodKey::of(self.pod);
        let beside = self.node.pinned.iter().filter(|(workload, pod)| *workload == self.workload.key && *pod != own);
        beside.count() as u32
    }
}
