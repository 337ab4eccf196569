//! The owners of other projects that do not simply make a copy of a pod.

use crate::api::Pod;
use crate::api::labels::{Requirement, Selector};
use crate::state::{Cluster, Namespaces, PodId, PodQuery, find};

const LWS_NAME: &str = "leaderworkerset.sigs.k8s.io/name";
const RAY_CLUSTER: &str = "ray.io/cluster";

/// What an owner does when it loses a pod.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Way {
    /// It makes another, though the pod may look like one that runs to completion.
    Copies,
    /// The application fails, and the pods that this one owns go with it.
    EndsApplication,
    FailsStep,
    /// It makes another, and restarts the others of the pod's group.
    RestartsGroup(Group),
    /// It makes another on the same node, once that is back in service.
    ReturnsWithNode,
    /// The pod's Deployment is one node's daemon, and the others serve in its place.
    ServesItsNode,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Group {
    RayCluster,
    LeaderAndWorkers,
}

/// How a row knows its pods.
enum Sign {
    /// `None` is any value.
    Label(&'static str, Option<&'static str>),
    OwnerKind(&'static str),
}

const KNOWN: [(Sign, Way); 13] = [
    (Sign::Label("spark-role", Some("driver")), Way::EndsApplication),
    (Sign::Label("spark-role", Some("executor")), Way::Copies),
    // Argo Workflows and Tekton.
    (Sign::OwnerKind("Workflow"), Way::FailsStep),
    (Sign::OwnerKind("TaskRun"), Way::FailsStep),
    (Sign::Label("ray.io/node-type", Some("head")), Way::RestartsGroup(Group::RayCluster)),
    (Sign::Label("ray.io/node-type", Some("worker")), Way::Copies),
    (Sign::Label(LWS_NAME, None), Way::RestartsGroup(Group::LeaderAndWorkers)),
    (Sign::Label("kubevirt.io", Some("virt-launcher")), Way::Copies),
    (Sign::Label("longhorn.io/component", Some("instance-manager")), Way::ReturnsWithNode),
    (Sign::Label("app", Some("rook-ceph-osd")), Way::ServesItsNode),
    (Sign::Label("app", Some("rook-ceph-mon")), Way::ServesItsNode),
    (Sign::Label("app", Some("rook-ceph-crashcollector")), Way::ServesItsNode),
    (Sign::Label("app", Some("rook-ceph-exporter")), Way::ServesItsNode),
];

pub(crate) fn way_of(pod: &Pod) -> Option<Way> {
    let shows = |sign: &Sign| match *sign {
        Sign::Label(key, wanted) => pod.labels.get(key).is_some_and(|value| wanted.is_none_or(|it| it == value)),
        Sign::OwnerKind(kind) => pod.owner.as_ref().is_some_and(|owner| owner.kind_name == kind),
    };
    KNOWN.iter().find(|(sign, _)| shows(sign)).map(|&(_, way)| way)
}

pub(crate) fn returns_with_node(pod: &Pod) -> bool {
    way_of(pod) == Some(Way::ReturnsWithNode)
}

/// Whether the pod's work comes to an end if it is left alone. Some servers' pods only look as if it did.
pub(crate) fn ends_by_itself(pod: &Pod) -> bool {
    let is_work = matches!(way_of(pod), None | Some(Way::EndsApplication | Way::FailsStep));
    pod.is_active() && pod.runs_to_completion() && pod.own_node().is_none() && is_work
}

/// Whether the pod is there for its node alone, so that nothing is lost with it that the node did not take.
pub(crate) fn serves_one_node(pod: &Pod) -> bool {
    matches!(way_of(pod), Some(Way::ReturnsWithNode | Way::ServesItsNode))
}

/// The other active pods that its owner deletes when it loses this one.
pub(crate) fn taken_along(cluster: &Cluster, id: PodId) -> Vec<PodId> {
    let pod = &cluster[id];
    let namespace = pod.meta.namespace.as_str();
    let labelled = |key: &str, value: Option<&str>| {
        let selector = Selector([Requirement::equals(key, value.unwrap_or_default())].into());
        cluster.pods_matching(&PodQuery { namespaces: Namespaces::only(namespace), selector }).into_iter()
    };
    let mut others: Vec<_> = match way_of(pod) {
        Some(Way::EndsApplication) => {
            let is_its = |other: &PodId| cluster[*other].owner.as_ref().is_some_and(|it| *it.name == *pod.meta.name);
            labelled("spark-role", Some("executor")).filter(is_its).collect()
        }
        Some(Way::RestartsGroup(Group::RayCluster)) if !pod.extras().is_fault_tolerant => {
            labelled(RAY_CLUSTER, pod.labels.get(RAY_CLUSTER)).collect()
        }
        Some(Way::RestartsGroup(Group::LeaderAndWorkers)) => {
            let name = pod.labels.get(LWS_NAME);
            let set = find(&cluster.objects().leader_worker_sets, |it| &it.meta, namespace, name.unwrap_or_default());
            let is_along = |other: &PodId| {
                set.is_none_or(|set| set.restarts_groups) && leader_of(&cluster[*other]) == leader_of(pod)
            };
            labelled(LWS_NAME, name).filter(is_along).collect()
        }
        _ => Vec::new(),
    };
    others.retain(|&other| other != id && cluster[other].is_active());
    others
}

/// Whether it is a LeaderWorkerSet's worker. Its StatefulSet is one group, and the other groups serve in its place.
pub(crate) fn is_group_worker(pod: &Pod) -> bool {
    pod.labels.get(LWS_NAME).is_some() && leader_of(pod) != &*pod.meta.name
}

/// The leaders' StatefulSet has the name of the LeaderWorkerSet, and each of the workers' that of its leader.
fn leader_of(pod: &Pod) -> &str {
    let workers = pod.owner.as_ref().filter(|owner| pod.labels.get(LWS_NAME) != Some(&owner.name));
    workers.map_or(&pod.meta.name, |owner| &owner.name)
}
