//! What the API server adds to a pod, or refuses it for, on its way from a template to the scheduler
//! (`plugin/pkg/admission`).

use crate::api::caveats::Caveats;
use crate::api::default_tolerations::{
    daemon_pod_tolerations, extended_resource_tolerations, with_default_tolerations,
};
use crate::api::intern::Shared;
use crate::api::node_choice::NodeChoice;
use crate::api::quantity::Resources;
use crate::api::toleration::{Operator, Toleration, Tolerations};
use crate::api::{ContainerLimits, Kind, ObjectRef, Pod, PodResources, PodSpec, RuntimeClass, Workload};
use crate::state::{Cluster, find, in_namespace};

/// A pod's spec as it would be stored.
#[derive(Clone, Debug)]
pub struct Admitted {
    pub spec: Shared<PodSpec>,
    /// Why it would not be stored at all.
    pub refusal: Option<String>,
}

impl Cluster {
    /// A new pod of `workload`.
    pub(crate) fn admit_replica(&self, workload: &Workload, caveats: &mut Caveats) -> Admitted {
        let mut spec = (*workload.template.spec).clone();
        if workload.is_daemon() {
            spec.tolerations = Shared::new(daemon_pod_tolerations(&spec));
        }
        let admitted = self.admit(spec, workload.as_ref(), caveats);
        self.pass_webhook(admitted, &workload.meta.namespace, workload.is_daemon(), caveats)
    }

    /// A new pod just like `pod`.
    pub(crate) fn admit_copy(&self, pod: &Pod, caveats: &mut Caveats) -> Admitted {
        let subject = pod.meta.as_ref(Kind::Pod);
        let admitted = if pod.uid.is_none() {
            self.admit((*pod.spec).clone(), subject, caveats)
        } else {
            note_doubtful_operators(&pod.spec.tolerations, subject, caveats);
            Admitted { spec: pod.spec.clone(), refusal: None }
        };
        if pod.mirror { admitted } else { self.pass_webhook(admitted, subject.namespace, pod.is_daemon(), caveats) }
    }

    /// taintctl's own webhook. It judges a DaemonSet's pods by their nodes, which are not known yet.
    fn pass_webhook(&self, pod: Admitted, namespace: &str, is_daemon: bool, caveats: &mut Caveats) -> Admitted {
        if self.objects().pools.is_empty() && self.namespace(namespace).is_none_or(|it| it.forgiveness.is_none()) {
            return pod;
        }
        self.note_unknown_standing(namespace, caveats);
        self.unusable_forgiveness(namespace).into_iter().for_each(|doubt| caveats.add(doubt));
        let spec = self.steer(namespace, &pod.spec, is_daemon || pod.spec.node_name.is_some()).spec;
        let objections = match &spec.node_name {
            _ if is_daemon => Vec::new(),
            Some(node) => self.judge_pin(namespace, &spec.tolerations, node, &[]),
            None => self.open_doors(namespace, &spec).collect(),
        };
        let refusal = pod.refusal.or_else(|| objections.iter().find(|it| it.is_enforced()).map(ToString::to_string));
        Admitted { spec: Shared::new(spec), refusal }
    }

    fn admit(&self, mut spec: PodSpec, subject: ObjectRef<'_>, caveats: &mut Caveats) -> Admitted {
        note_doubtful_operators(&spec.tolerations, subject, caveats);
        let objects = self.objects();
        if self.namespace(subject.namespace).is_some_and(|it| it.has_scheduling_defaults) {
            let doubt = "node selectors and tolerations in namespace annotations depend on optional admission plugins, \
                         and are not applied";
            caveats.add_about(doubt, subject.namespace);
        }
        let invalid = spec.tolerations.iter().find_map(Toleration::fault).map(|fault| fault.to_string());

        let ranges = in_namespace(&objects.limit_ranges, |it| &it.meta, subject.namespace);
        let limits: Vec<_> = ranges.iter().flat_map(|range| &range.containers).collect();
        if !limits.is_empty() || !spec.resources.pod_limits.is_empty() {
            spec.resources = Shared::new(with_defaults(&spec.resources, &limits));
        }
        let out_of_range = beyond_limits(&spec.resources, &limits);

        let mut tolerations = with_default_tolerations(&spec.tolerations);
        if self.tolerates_extended_resources {
            tolerations = tolerations.with_each(extended_resource_tolerations(&spec.resources));
        }
        spec.tolerations = Shared::new(tolerations);

        let by_class = spec.runtime_class.clone().and_then(|name| {
            match find(&objects.runtime_classes, |it| &it.meta, "", &name) {
                Some(class) => apply_runtime_class(&mut spec, class).err(),
                None if self.has_all(Kind::RuntimeClass) => Some(format!("RuntimeClass {name} does not exist")),
                None => {
                    let doubt = format!("RuntimeClass {name} is not in the input, so what it adds is unknown for");
                    caveats.add_about(doubt, subject);
                    None
                }
            }
        });
        Admitted { spec: Shared::new(spec), refusal: invalid.or(out_of_range).or(by_class) }
    }
}

pub(crate) fn note_doubtful_operators(tolerations: &Tolerations, subject: ObjectRef<'_>, caveats: &mut Caveats) {
    for toleration in tolerations.iter() {
        match &toleration.operator {
            Operator::Gt | Operator::Lt => caveats.add_about(
                "the operators Gt and Lt need Kubernetes 1.35 with the feature gate \
                 TaintTolerationComparisonOperators, which is taken to be on for",
                subject,
            ),
            Operator::Unknown(name) => caveats.add_about(
                format!("toleration operator {name:?} is unknown, so no eviction is forecast by it for"),
                subject,
            ),
            _ => {}
        }
    }
}

fn with_defaults(written: &PodResources, limits: &[&ContainerLimits]) -> PodResources {
    let mut resources = written.clone();
    resources.default_pod_requests();
    for range in limits {
        for container in &mut resources.containers {
            [&range.default_limits, &range.max].iter().for_each(|defaults| container.limits.fill_from(defaults));
            let requests = [&range.default_requests, &range.default_limits, &range.max, &range.min];
            requests.iter().for_each(|defaults| container.requests.fill_from(defaults));
        }
    }
    resources
}

fn beyond_limits(resources: &PodResources, limits: &[&ContainerLimits]) -> Option<String> {
    let exceeds = |low: &Resources, high: &Resources, what: &str| {
        let (name, _) = low.iter().find(|&(name, amount)| high.get(name).is_some_and(|most| amount > most))?;
        Some(format!("a container's {name} {what}"))
    };
    resources.containers.iter().find_map(|container| {
        let in_range = |range: &&ContainerLimits| {
            exceeds(&range.min, &container.requests, "request is below the namespace's LimitRange")
                .or_else(|| exceeds(&container.limits, &range.max, "limit is above the namespace's LimitRange"))
        };
        exceeds(&container.requests, &container.limits, "request is above its limit")
            .or_else(|| limits.iter().find_map(in_range))
    })
}

fn apply_runtime_class(spec: &mut PodSpec, class: &RuntimeClass) -> Result<(), String> {
    let own = &spec.choice.selector;
    if let Some((key, _)) = class.node_selector.iter().find(|&(key, value)| own.get(key).is_some_and(|it| it != value))
    {
        return Err(format!("its nodeSelector and RuntimeClass {} disagree on {key}", class.meta));
    }
    if !spec.resources.overhead.is_empty() && spec.resources.overhead != class.overhead {
        return Err(format!("its overhead is not that of RuntimeClass {}", class.meta));
    }
    spec.choice = Shared::new(NodeChoice { selector: own.with(class.node_selector.iter()), ..(*spec.choice).clone() });
    spec.resources = Shared::new(PodResources { overhead: class.overhead.clone(), ..(*spec.resources).clone() });
    if !(class.tolerations.is_empty() && class.node_selector.is_empty()) {
        spec.tolerations = Shared::new(spec.tolerations.merged_with(&class.tolerations));
    }
    Ok(())
}
