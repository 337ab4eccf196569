//! What a plan would have to read or evaluate to call a change safe, and cannot.

use std::collections::BTreeSet;

use super::forecast::Plan;
use crate::Text;
use crate::api::toleration::Operator;
use crate::api::{Kind, ObjectRef, Pod, PodSpec, Unmodelled, Unreadable};
use crate::kube::autoscaler::may_count_unseen_zone;
use crate::kube::dependencies::{backends_of, gates};
use crate::kube::devices::{Unknown, wants_of};
use crate::kube::scheduler::open_to;
use crate::ops::drain::DrainOptions;
use crate::sim::Replacement;
use crate::state::{Cluster, NodeSet, PodId, find};

/// Each with the object that it is about, which has no name where it is about a whole kind.
pub(super) fn unknowns<'a>(plan: &'a Plan<'_>, options: &DrainOptions) -> Vec<(ObjectRef<'a>, String)> {
    let (cluster, objects) = (plan.cluster, plan.cluster.objects());
    let whole_kind = |kind: Kind| ObjectRef { namespace: "", name: "", kind: kind.name() };
    let forbidden = objects.forbidden.iter().filter(|&&kind| could_matter(plan, kind));
    let mut found =
        Vec::from_iter(forbidden.map(|&kind| (whole_kind(kind), format!("{} could not be read", kind.resource()))));
    found.extend(
        unreadable_in_reach(plan).into_iter().map(|it| (it.as_ref(), format!("{} could not be read", it.as_ref()))),
    );
    let needs_room = plan.evictions.iter().any(|eviction| eviction.replacement == Replacement::Placed);
    if objects.is_partial && (needs_room || (options.no_downtime && !plan.evictions.is_empty())) {
        found.push((whole_kind(Kind::Node), "room for replacements was not checked".to_owned()));
    }
    if was_saved_without_budgets(cluster) && !plan.evictions.is_empty() {
        let why = "the dump has no list of PodDisruptionBudgets: add the output of `kubectl get pdb -A -o json`";
        found.push((whole_kind(Kind::Budget), why.to_owned()));
    }
    let has_slices = !cluster.devices.all.is_empty() || cluster.has_all(Kind::ResourceSlice);
    for rule in plan.device_taints.iter().filter(|_| !has_slices || cluster.lacks_resource_claims) {
        let rule = rule.meta.as_ref(Kind::DeviceTaintRule);
        found.push((
            rule,
            format!("which pods {rule} evicts is not known without the ResourceSlices and ResourceClaims"),
        ));
    }
    if !objects.is_partial {
        found.extend(about_new_pods(plan));
        found.extend(about_gates(plan));
    }
    found
}

/// A dump that writes a list for each kind that it saves does so for an empty one too.
fn was_saved_without_budgets(cluster: &Cluster) -> bool {
    let objects = cluster.objects();
    let is_saved = |kind| objects.typed_lists.contains(&kind);
    let is_live = objects.listed.contains(&Kind::Budget)
        || objects.forbidden.contains(&Kind::Budget)
        || objects.taken_at.is_some();
    is_saved(Kind::Pod) && is_saved(Kind::Service) && !is_saved(Kind::Budget) && objects.budgets.is_empty() && !is_live
}

/// A webhook that loses its backends may be asked about their replacements, by the labels of their namespace.
fn about_gates<'a>(plan: &'a Plan<'_>) -> impl Iterator<Item = (ObjectRef<'a>, String)> {
    let cluster = plan.cluster;
    gates(cluster).filter_map(move |(webhook, service)| {
let needs_labels = webhook.namespaces.0.iter().any(|test| test.key != "kubernetes.io/metadata.name" && !test.accepts(None));
let backends = backends_of(cluster, service);
let goes_down = |&pod: &PodId| plan.dips.iter().any(|dip| dip.workload == cluster.family_id(pod) && dip.least == 0);
let is_open = needs_labels && cluster.namespace(&service.meta.namespace).is_none() && backends.iter().all(goes_down);
let workload = cluster.family_name(*backends.first().filter(|_| is_open)?);
Some((workload, format!("webhook {} may refuse the new pods of {workload}, by the labels of a Namespace that is not in the input", webhook.name)))
})
}

/// Only for pods that the plan takes to start: another's trouble is none of the change's.
fn about_new_pods<'a>(plan: &'a Plan<'_>) -> Vec<(ObjectRef<'a>, String)> {
    let cluster = plan.cluster;
    let sizeless = cluster.fleet.filter(|node| node.allocatable.is_none() && !cluster.has_all(Kind::Node));
    let mut found = Vec::new();
    for eviction in plan.evictions.iter().filter(|it| it.replacement.starts() && !cluster[it.pod].is_expendable()) {
        let (pod, workload) = (&cluster[eviction.pod], cluster.family_name(eviction.pod));
        let spec = cluster.maker(eviction.pod).map_or(&pod.spec, |maker| &cluster[maker].template.spec);
        let is_for_new_node = matches!(eviction.replacement, Replacement::NewNode(_));
        let unseen_zone = || {
            (is_for_new_node && may_count_unseen_zone(cluster, pod))
                .then(|| "its topology spread, if Karpenter counts an empty zone that no object shows".to_owned())
        };
        let what = unevaluated(cluster, &pod.meta.namespace, spec, &sizeless)
            .or_else(|| unseen_volume(cluster, pod))
            .or_else(unseen_zone);
        found.extend(
            what.map(|what| (workload, format!("the new pods of {workload} may be kept from starting by {what}"))),
        );
    }
    for head in plan.arrivals.iter().filter(|it| it.placed > 0).filter_map(|it| cluster[it.workload].head) {
        let workload = cluster[head].as_ref();
        let what = unevaluated(cluster, workload.namespace, &cluster[head].template.spec, &sizeless);
        found.extend(
            what.map(|what| (workload, format!("the new pods of {workload} may be kept from starting by {what}"))),
        );
    }
    found
}

/// `sizeless` are the nodes whose size the input leaves out.
fn unevaluated(cluster: &Cluster, namespace: &str, spec: &PodSpec, sizeless: &NodeSet) -> Option<String> {
    let objects = cluster.objects();
    let has = |feature| spec.unmodelled.contains(&feature);
    let lacks_class = |name: &str| find(&objects.runtime_classes, |it| &it.meta, "", name).is_none();
    let mut terms = spec.topology.affinity.iter().chain(&spec.topology.anti_affinity);
    let selects_namespaces = terms.any(|term| term.namespace_selector.as_ref().is_some_and(|it| !it.is_empty()));
    let is_policed = cluster.namespace(namespace).is_some_and(|it| it.enforced_security().is_some());
    let asks_for_room = !spec.resources.is_best_effort();
    let lacks_size = || !sizeless.is_empty() && open_to(&cluster.fleet, spec).meets(sizeless);
    let signs = [
        (has(Unmodelled::InlineDisk), "an inline disk, whose zone and other users are not modelled"),
        (asks_for_room && lacks_size(), "the size of nodes that have no status.allocatable"),
        (has(Unmodelled::SchedulingGates), "schedulingGates, which some controller has to lift"),
        (has(Unmodelled::Gang) && spec.other_scheduler().is_none(), "gang scheduling, which is not modelled"),
        (
            spec.tolerations.iter().any(|it| matches!(it.operator, Operator::Unknown(_))),
            "a toleration with an unknown operator",
        ),
        (spec.runtime_class.as_deref().is_some_and(lacks_class), "a RuntimeClass that is not in the input"),
        (selects_namespaces && objects.namespaces.is_empty(), "the labels of Namespaces, which are not in the input"),
        (is_policed && objects.lacks_security_contexts, "Pod Security, for which the snapshot is too old"),
    ];
    signs
        .into_iter()
        .find(|&(holds, _)| holds)
        .map(|(_, what)| what.to_owned())
        .or_else(|| unknown_devices(cluster, namespace, spec))
}

fn unknown_devices(cluster: &Cluster, namespace: &str, spec: &PodSpec) -> Option<String> {
    let unknown = match wants_of(cluster, namespace, spec) {
        Ok(claims) => claims.iter().find_map(|claim| claim.trap(cluster)),
        Err(unknown) => Some(unknown),
    };
    unknown.as_ref().map(Unknown::to_string)
}

fn unseen_volume(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let is_unseen = |name: &&Text| {
        cluster.claim(&pod.meta.namespace, name).is_none_or(|it| it.volume.is_some() && cluster.volume_of(it).is_none())
    };
    Some(format!("the volume of claim {}, which is not in the input", pod.extras().claims.iter().find(is_unseen)?))
}

/// One tenant's object must not make every plan unknown, so it counts only on the plan's nodes and in its namespaces.
fn unreadable_in_reach<'a>(plan: &'a Plan<'_>) -> Vec<&'a Unreadable> {
    let cluster = plan.cluster;
    let evicted = || plan.evictions.iter().map(|eviction| &cluster[eviction.pod].meta);
    let mut found = Vec::new();
    for (&kind, objects) in cluster.objects().unreadable.iter().filter(|(kind, _)| could_matter(plan, **kind)) {
        if kind == Kind::Pod {
            let on_targets = plan.targets.iter().flat_map(|node| cluster.pods_on(node)).map(|&pod| &cluster[pod].meta);
            let pods = BTreeSet::from_iter(evicted().chain(on_targets).map(|pod| pod.key()));
            found.extend(objects.iter().filter(|it| pods.contains(&(&it.namespace, &it.name))));
        } else {
            let namespaces = BTreeSet::from_iter(evicted().map(|pod| pod.namespace.as_str()));
            found.extend(
                objects.iter().filter(|it| !kind.is_namespaced() || namespaces.contains(it.namespace.as_str())),
            );
        }
    }
    found
}

/// Whether objects of this kind could have changed the plan.
fn could_matter(plan: &Plan<'_>, kind: Kind) -> bool {
    let any_evicted = |test: &dyn Fn(&Pod) -> bool| plan.evictions.iter().any(|it| test(&plan.cluster[it.pod]));
    match kind {
        Kind::Node | Kind::Pod => true,
        // A surge that needs to know the autoscalers is refused without them.
        Kind::Autoscaler | Kind::ScaledObject | Kind::NodePool | Kind::CronJob => false,
        // Rights that were enough for `--safe` stay so, and a caveat names these.
        Kind::ResourceQuota | Kind::PriorityClass | Kind::CsiNode => false,
        Kind::ValidatingWebhook | Kind::MutatingWebhook | Kind::Service => false,
        // Without these, the worse case is taken.
        Kind::CsiDriver | Kind::LeaderWorkerSet => false,
        Kind::ResourceSlice
        | Kind::DeviceClass
        | Kind::ResourceClaim
        | Kind::ResourceClaimTemplate
        | Kind::DeviceTaintRule => {
            !plan.device_taints.is_empty() || any_evicted(&|pod| !pod.spec.resource_claims.is_empty())
        }
        Kind::ArgoRollout | Kind::CloneSet | Kind::KruiseStatefulSet | Kind::KruiseDaemonSet => false,
        // Without these, a pod that needs a new node is pending.
        Kind::Provisioner | Kind::ClusterConfig | Kind::AutoscalerStatus => false,
        Kind::Budget | Kind::LimitRange | Kind::DedicatedPool => !plan.evictions.is_empty(),
        Kind::Claim | Kind::Volume => any_evicted(&|pod| !pod.extras().claims.is_empty()),
        Kind::RuntimeClass => any_evicted(&|pod| pod.spec.runtime_class.is_some()),
        Kind::Namespace => any_evicted(&|pod| {
            let mut terms = pod.spec.topology.affinity.iter().chain(&pod.spec.topology.anti_affinity);
            terms.any(|term| term.namespace_selector.is_some())
        }),
        Kind::Deployment => any_evicted(&|pod| pod.deployment_name().is_some()),
        Kind::DaemonSet | Kind::ReplicaSet | Kind::ReplicationController | Kind::StatefulSet | Kind::Job => {
            any_evicted(&|pod| pod.owner_kind() == Some(kind))
        }
    }
}
