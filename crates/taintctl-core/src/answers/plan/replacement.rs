//! What takes the place of a deleted pod, and when.

use std::fmt;
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use crate::api::caveats::Caveats;
use crate::api::intern::{ByAddress, Shared};
use crate::api::{Kind, Phase, PodSpec, Replacing};
use crate::kube::admission::Admitted;
use crate::kube::daemonset::{Daemon, Decision};
use crate::kube::scheduler::Candidate;
use crate::state::{Cluster, Fleet, PodId, WorkloadId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Replacement {
    None(Loss),
    /// It does not start, for this reason.
    Pending(Rc<str>),
    /// It may land on a node that is being emptied.
    Returns,
    Placed,
}

impl Replacement {
    /// Whether work that somebody wanted is gone for good.
    pub fn is_loss(&self) -> bool {
        matches!(self, Self::None(loss) if !matches!(loss, Loss::Finished | Loss::DaemonUnwanted))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::None(_) => "none",
            Self::Pending(_) => "pending",
            Self::Returns => "returns",
            Self::Placed => "placed",
        }
    }
}

impl fmt::Display for Replacement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None(loss) => loss.fmt(f),
            Self::Pending(why) => f.write_str(why),
            Self::Returns => f.write_str("its replacement may land on a node that is being emptied"),
            Self::Placed => f.write_str("its replacement fits on another node"),
        }
    }
}

/// Why nothing recreates a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    NoController,
    OwnerGone,
    JobFails,
    DaemonUnwanted,
    Finished,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoController => "no controller recreates it",
            Self::OwnerGone => "its owner is gone or done",
            Self::JobFails => "its Job has no retries left under backoffLimit, and fails",
            Self::DaemonUnwanted => "its DaemonSet makes no new pod on the node",
            Self::Finished => "it has finished",
        })
    }
}

/// The controllers' side of a forecast.
pub(super) struct Owners<'a, 'f> {
    cluster: &'a Cluster,
    fleet: &'f Fleet,
    /// Workloads whose changed template supersedes those of their ReplicaSets.
    pub(super) renewed: HashSet<WorkloadId>,
    job_failures: HashMap<WorkloadId, u32>,
    admitted: HashMap<(Option<WorkloadId>, ByAddress<PodSpec>), Admitted>,
}

impl<'a, 'f> Owners<'a, 'f> {
    pub(super) fn new(cluster: &'a Cluster, fleet: &'f Fleet) -> Self {
        Self { cluster, fleet, renewed: HashSet::new(), job_failures: HashMap::new(), admitted: HashMap::new() }
    }

    fn maker(&self, pod: PodId) -> Option<WorkloadId> {
        self.cluster.family_of(pod).head.filter(|head| self.renewed.contains(head)).or(self.cluster.maker(pod))
    }

    /// How the pod's controller takes its deletion.
    pub(super) fn respond(&mut self, id: PodId, caveats: &mut Caveats) -> Result<Replacing, Loss> {
        let (cluster, pod) = (self.cluster, &self.cluster[id]);
        if pod.phase == Phase::Finished {
            return Err(Loss::Finished);
        } else if pod.mirror {
            return Ok(Replacing::OnceGone);
        }
        let owner = pod.owner.as_ref().ok_or(Loss::NoController)?;
        let maker = self.maker(id);
        let template = maker.map_or(&pod.spec, |maker| &cluster[maker].template.spec);
        if maker.map_or(owner.kind.is_some_and(|kind| cluster.has_all(kind)), |maker| cluster[maker].is_over) {
            return Err(Loss::OwnerGone);
        }
        if pod.is_daemon() {
            let is_wanted = cluster
                .node_of(id)
                .is_some_and(|node| Daemon::new(template).decide(&self.fleet[node]) == Decision::Run);
            return if is_wanted { Ok(Replacing::OnceGone) } else { Err(Loss::DaemonUnwanted) };
        }
        let Some(maker) = maker else {
            let doubt = match owner.kind {
                Some(_) => "owners that are not in the input are taken to make copies of their pods",
                None => "unknown controllers are taken to make copies of their pods at once",
            };
            if !cluster.objects().is_partial {
                caveats.add_about(doubt, cluster.family_name(id));
            }
            return Ok(if owner.kind == Some(Kind::StatefulSet) { Replacing::InOrder } else { Replacing::AtOnce });
        };
        if let Some(left) = cluster[maker].failures_left {
            let failures = self.job_failures.entry(maker).or_default();
            *failures += 1;
            if *failures > left {
                return Err(Loss::JobFails);
            }
        }
        Ok(cluster[maker].replacing)
    }

    /// The pod that the controller makes in place of `id`.
    pub(super) fn successor(&mut self, id: PodId, caveats: &mut Caveats) -> Candidate<'a> {
        let (cluster, pod, maker) = (self.cluster, &self.cluster[id], self.maker(id));
        let admit = || match maker {
            Some(maker) => {
                let admitted = cluster.admit_replica(&cluster[maker], caveats);
                Admitted { spec: Shared::new(as_last_admitted(&admitted.spec, &pod.spec)), ..admitted }
            }
            None => cluster.admit_copy(pod, caveats),
        };
        let admitted = self.admitted.entry((maker, pod.spec.by_address())).or_insert_with(admit).clone();
        Candidate::in_place_of(cluster, id, admitted)
    }
}

/// Takes from the old pod what admission gave it and no template shows: its priority and injected sidecars.
fn as_last_admitted(new: &PodSpec, old: &PodSpec) -> PodSpec {
    let has_sidecars = old.resources.containers.len() > new.resources.containers.len();
    let resources = if has_sidecars { &old.resources } else { &new.resources };
    PodSpec { priority: old.priority, never_preempts: old.never_preempts, resources: resources.clone(), ..new.clone() }
}
