//! Lets the pods of a cordoned node that run to completion end by themselves.

use super::report::RollReport;
use super::status::NodePhase;
use super::turn::{NodeRoll, Setback};
use crate::api::Pod;
use crate::kube::owners::ends_by_itself;
use crate::ops::keys::PodKey;
use crate::ops::request::Query;
use crate::ops::runtime::or;
use crate::ops::store::Store;
use crate::ops::watch::Watch;

impl NodeRoll<'_> {
    /// The other pods stay meanwhile, so that none has moved in vain if the node has to be given up.
    pub(super) async fn await_jobs(&self) -> Result<(), Setback> {
        let cx = self.cx;
        let Some(limit) = cx.options.steering.wait_for_jobs else { return Ok(()) };
        self.set_phase(NodePhase::AwaitingJobs(Vec::new()));
        let pods = Watch::<Pod>::start(&cx.client, Query::pods_on(&self.writer.name()));
        let unfinished = |pods: &Store<Pod>| {
            let is_awaited = |pod: &&Pod| ends_by_itself(pod) && cx.drains.options.concerns(pod);
            Vec::from_iter(pods.objects().filter(is_awaited).map(PodKey::of))
        };
        let first = self.unless_called_off(pods.wait_for(|pods| Some(unfinished(pods)))).await??;
        if first.is_empty() {
            return Ok(());
        }
        cx.report(RollReport::AwaitingJobs { node: self.writer.name(), pods: first, limit });
        let ended = pods.until(|pods| {
            let left = unfinished(pods);
            self.set_phase(NodePhase::AwaitingJobs(left.clone()));
            left.is_empty()
        });
        let too_late = cx.runtime().wait_for(|| self.check_window().err().map(Err));
        let waited = async { Ok(cx.runtime().timeout(limit, ended).await.transpose()?) };
        self.unless_called_off(or(too_late, waited)).await??;

        // The node was chosen on the word that these pods would end, and that may be hours ago.
        match self.unless_called_off(self.await_clearance(NodePhase::AwaitingDrain(None))).await? {
            Ok(_) => Ok(()),
            Err(Setback::PutBack(why)) => Err(Setback::Skip(why)),
            Err(other) => Err(other),
        }
    }
}
