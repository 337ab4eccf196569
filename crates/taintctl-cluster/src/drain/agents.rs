//! `--evict-daemonsets`: a NoExecute taint, last of all, so that node agents stop in good order.

use std::collections::HashSet;
use std::time::Duration;

use taintctl_core::answers::plan::{self, Assumptions};
use taintctl_core::api::prose::{count, list, sample};
use taintctl_core::api::taint::Taint;
use taintctl_core::api::taint_edit::TaintEdit;
use taintctl_core::api::{Pod, Uid};
use taintctl_core::state::Cluster;
use tokio::time::{Instant, sleep};

use super::run::UNCORDONED;
use super::{Drainer, Report};
use crate::api::{Query, retrying};
use crate::error::Error;
use crate::list::read_around;
use crate::node::StoredNode;
use crate::watch::{Event, Watch};

/// Without `--timeout`, how long the volumes of the evicted pods get to detach.
const TIME_TO_DETACH: Duration = Duration::from_secs(30);

impl Drainer<'_> {
    pub(super) async fn evict_agents(&self, node: &str) -> Result<(), String> {
        let refuse = |why: String| format!("its DaemonSet pods are not evicted, as {why}");
        self.await_detachment(node).await.map_err(refuse)?;
        // The agents of two nodes may share a budget, which must have counted the first before the second is judged.
        let _turn = self.turn_at("agents".to_owned()).await;
        let edit = TaintEdit { add: vec![Taint::drained()], overwrite: true, ..TaintEdit::default() };
        // A node that has changed since it was judged is judged again.
        let cluster = loop {
            let stored = self.stored(node).await?;
            let around =
                retrying(Error::is_transient, async || read_around(self.api, vec![stored.node.clone()], true).await)
                    .await;
            let cluster = Cluster::new(around.map_err(|error| error.to_string())?);
            if let Some(why) = self.objection_to(&edit, &stored, &cluster) {
                return Err(refuse(why));
            }
            match self.api.edit_taints_once(&stored, &edit).await {
                Err(error) if error.is_conflict() => sleep(Duration::from_millis(100)).await,
                written => break written.map(|_| cluster).map_err(|error| error.to_string())?,
            }
        };
        let note = format!(
            "node {node} now has the taint {}; it takes `taintctl uncordon {node}` to remove it",
            Taint::drained()
        );
        (self.report)(Report::Note(note));
        let doomed = cluster
            .pods()
            .map(|(_, pod)| pod)
            .filter(|pod| pod.is_daemon() && pod.spec.tolerations.end_stay_under(&Taint::drained()));
        self.await_departure(node, doomed.map(|pod| pod.uid.clone()).collect()).await
    }

    fn objection_to(&self, edit: &TaintEdit, stored: &StoredNode, cluster: &Cluster) -> Option<String> {
        let (plan, _) = plan::taint(cluster, &cluster.fleet.all(), edit, Assumptions::at(self.api.now()));
        let hit = || plan.evictions.iter().map(|eviction| &cluster[eviction.pod]);
        let others: Vec<_> = hit().filter(|pod| !pod.is_daemon()).map(|pod| &pod.meta).collect();
        if !stored.node.unschedulable {
            Some(UNCORDONED.to_owned())
        } else if !others.is_empty() {
            Some(format!("the taint would also evict {}", sample(others, 20)))
        } else if !plan.violations.is_empty() {
            Some(format!("that would break budget {}", list(plan.violations.iter().map(|it| &it.budget.meta))))
        } else if let Some(budget) = hit().flat_map(|pod| self.budgets.of(pod)).find(|it| it.status.is_none()) {
            Some(format!("budget {} has no current status", budget.meta))
        } else {
            (!plan.unread().is_empty()).then(|| format!("{} could not be read", list(plan.unread())))
        }
    }

    async fn stored(&self, node: &str) -> Result<StoredNode, String> {
        retrying(Error::is_transient, async || self.api.node(node).await).await.map_err(|error| error.to_string())
    }

    /// A storage agent that goes first leaves its volumes stuck on the node.
    async fn await_detachment(&self, node: &str) -> Result<(), String> {
        let began = Instant::now();
        loop {
            let attached = self.stored(node).await?.attached_volumes;
            if attached.is_empty() {
                return Ok(());
            }
            let why = format!("{} to detach ({})", count(attached.len(), "volume"), sample(attached, 3));
            if self.order.options.timeout.is_none() && began.elapsed() > TIME_TO_DETACH {
                return Err(format!("it still has {why}"));
            }
            self.waiting(node, vec![why]);
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn await_departure(&self, node: &str, mut left: HashSet<Option<Uid>>) -> Result<(), String> {
        let mut watch = Watch::<Pod>::start(self.api, Query::pods_on(node), &self.interner);
        while !left.is_empty() {
            self.waiting(node, vec![format!("{}: stopping", count(left.len(), "DaemonSet pod"))]);
            match watch.next().await {
                Event::Listed(pods) => left.retain(|uid| pods.iter().any(|pod| pod.uid == *uid)),
                Event::Removed(pod) => _ = left.remove(&pod.uid),
                Event::Lost(error) if error.status() == Some(403) => return Err(error.to_string()),
                Event::Changed(_) | Event::Lost(_) => {}
            }
        }
        Ok(())
    }
}
