//! Carries an operation's requests out on the simulated cluster, and answers as an API server would.

use super::leases::Leases;
use super::lists::list;
use super::refusals::{check_version, not_found, refused};
use crate::api::{Autoscaler, Kind, Object, Workload};
use crate::kube::Cause;
use crate::kube::apiserver::ApiServer;
use crate::kube::disruption::Verdict;
use crate::ops::{Failure, ObjectKey, PatchedNode, PodKey, Query, Refusal, Reply, Request, Scope};
use crate::state::{Cluster, NodeId, PodId, WorkloadId};

fn pod_id(cluster: &Cluster, key: &PodKey) -> Result<PodId, Failure> {
    key.find_in(cluster).filter(|&pod| cluster.has_pod(pod)).ok_or_else(|| not_found(Kind::Pod))
}

fn node_id(cluster: &Cluster, name: &str) -> Result<NodeId, Failure> {
    cluster.fleet.find(name).ok_or_else(|| not_found(Kind::Node))
}

fn workload_id(cluster: &Cluster, key: &ObjectKey) -> Result<WorkloadId, Failure> {
    cluster.find_workload(key.kind, &key.namespace, &key.name).ok_or_else(|| not_found(key.kind))
}

pub(super) fn serve(api: &mut ApiServer<'_>, leases: &mut Leases, request: Request) -> Result<Reply, Failure> {
    match request {
        Request::Get(key) => {
            let kind = key.kind;
            return match list(api, &Query::only(key)).pop() {
                None if kind == Kind::Node || api.cluster.has_all(kind) => Err(not_found(kind)),
                found => Ok(Reply::Object(found.map(Box::new))),
            };
        }
        Request::List(Query { kind: Kind::Pod, scope: Scope::Namespace(_) }) if api.cluster.objects().is_partial => {
            return Err(refused(Refusal::FORBIDDEN, "only the pods of some nodes are known"));
        }
        Request::List(query) => return Ok(Reply::Objects(list(api, &query))),
        Request::Evict { pod, grace_seconds } => match api.evict_pod(pod_id(api.cluster, &pod)?, grace_seconds) {
            Verdict::Allowed => {}
            Verdict::Refused => {
                let causes = vec![("DisruptionBudget".to_owned(), "the PDB allows no disruption".to_owned())];
                return Err(Failure::from(Refusal { causes, ..Refusal::new(Refusal::TOO_MANY_REQUESTS, "") }));
            }
            Verdict::Overlapping => return Err(refused(500, "the pod has more than one PodDisruptionBudget")),
        },
        Request::Delete { pod, grace_seconds } => {
            api.delete_pod(pod_id(api.cluster, &pod)?, Cause::DrainByDeletion, grace_seconds)
        }
        Request::SetDeletionCost { pod, cost } => {
            let id = pod_id(api.cluster, &pod)?;
            let mut pod = api.cluster[id].clone();
            pod.extras_mut().deletion_cost = (cost != Default::default()).then(|| Box::new(cost));
            api.put_pod(id, pod);
        }
        Request::SetDrainState { node, state } => {
            let id = node_id(api.cluster, &node)?;
            if api.cluster.fleet[id].marks.has_drain_conditions != state.is_some() {
                api.update_node(id, |node| node.marks.has_drain_conditions = state.is_some());
            }
        }
        Request::SetMaintenance { node, state } => {
            api.update_node(node_id(api.cluster, &node)?, |node| node.marks.maintenance = state)
        }
        Request::RemoveSurgeMark { object, version } if object.kind == Kind::Deployment => {
            let id = workload_id(api.cluster, &object)?;
            check_version(&version, &api.cluster[id].version)?;
            api.update_workload(id, Workload { surge: None, ..api.cluster[id].clone() });
        }
        Request::RemoveSurgeMark { object, version } => {
            let stored = stored_autoscaler(api, object, &version)?;
            api.update_autoscaler(Autoscaler { surge: None, ..stored });
        }
        Request::Scale { deployment, version, replicas, mark } => {
            let id = workload_id(api.cluster, &deployment)?;
            let mut new = api.cluster[id].clone();
            check_version(&version, &new.version)?;
            new.replicas = Some(replicas);
            new.surge = Some(Box::new(mark));
            // The simulated ReplicaSet acts at once.
            new.is_scaling_down = false;
            api.update_workload(id, new);
        }
        Request::SetBounds { autoscaler, version, bounds, mark } => {
            let stored = stored_autoscaler(api, autoscaler, &version)?;
            api.update_autoscaler(Autoscaler { bounds, surge: Some(mark), ..stored });
        }
        Request::PatchNode(patch) => {
            let id = node_id(api.cluster, &patch.node)?;
            patch
                .version
                .iter()
                .try_for_each(|version| check_version(version, &api.cluster.fleet[id].marks.version))?;
            api.update_node(id, |node| patch.apply(node));
            return Ok(Reply::Patched(PatchedNode {
                version: api.cluster.fleet[id].marks.version.clone(),
                json: None,
            }));
        }
        Request::GetLease(key) => return Ok(Reply::Lease(leases.get(&key))),
        Request::PutLease(write) => leases.put(*write)?,
        Request::SetPauses { key, version, pauses } => leases.set_pauses(key, version, pauses)?,
        Request::DeleteLease { key, version } => leases.delete(&key, &version)?,
    }
    Ok(Reply::Done)
}

fn stored_autoscaler(api: &mut ApiServer<'_>, key: ObjectKey, version: &str) -> Result<Autoscaler, Failure> {
    let kind = key.kind;
    let Some(Object::Autoscaler(stored)) = list(api, &Query::only(key)).pop() else { return Err(not_found(kind)) };
    check_version(version, &stored.version).map(|()| stored)
}
