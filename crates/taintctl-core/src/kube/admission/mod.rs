//! What the API server adds to a pod, or refuses it for, on its way from a template to the scheduler
//! (`plugin/pkg/admission`).

mod classes;
mod inferred;
mod limit_ranger;
mod resource_quota;

pub(crate) use resource_quota::{QuotaExceeded, QuotaUsage};

use crate::api::caveats::Caveats;
use crate::api::default_tolerations::{
    daemon_pod_tolerations, extended_resource_tolerations, with_default_tolerations,
};
use crate::api::intern::Shared;
use crate::api::toleration::{Operator, Toleration, Tolerations};
use crate::api::{Kind, Mutations, ObjectRef, Pod, PodSpec, Workload};
use crate::state::{Cluster, PodId, WorkloadId, in_namespace};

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
        self.admit_from(workload, (*workload.template.spec).clone(), caveats)
    }

    fn admit_from(&self, workload: &Workload, mut spec: PodSpec, caveats: &mut Caveats) -> Admitted {
        if workload.is_daemon() {
            spec.tolerations = Shared::new(daemon_pod_tolerations(&spec));
        }
        let admitted = self.admit(spec, workload.mutations.as_deref(), workload.as_ref(), caveats);
        self.pass_webhook(admitted, &workload.meta.namespace, workload.is_daemon(), caveats)
    }

    /// Below its partition, a StatefulSet makes a pod from the revision that the old one had, and not from `maker`.
    pub(crate) fn template_source(&self, old: PodId, maker: Option<WorkloadId>) -> Option<WorkloadId> {
        maker.filter(|&maker| self[old].ordinal() >= self[maker].partition())
    }

    /// The pod that takes the place of `old`, from the template of `source` or else as a copy.
    pub(crate) fn admit_replacement(&self, old: PodId, source: Option<WorkloadId>, caveats: &mut Caveats) -> Admitted {
        let Some(source) = source else { return self.admit_successor(&self[old], caveats) };
        let admitted = self.admit_from(&self[source], self.as_last_admitted(source, old, caveats), caveats);
        if admitted.spec == self[old].spec { Admitted { spec: self[old].spec.clone(), ..admitted } } else { admitted }
    }

    /// Why one of Kubernetes' own plugins would refuse to replace `old` from a valid template, the quotas' use aside.
    pub(crate) fn refusal_by_plugins(&self, id: WorkloadId, old: PodId) -> Option<String> {
        let (workload, caveats) = (&self[id], &mut Caveats::default());
        if workload.template.spec.tolerations.iter().any(|toleration| toleration.fault().is_some()) {
            return None;
        }
        let spec = self.as_last_admitted(id, old, caveats);
        self.admit(spec, workload.mutations.as_deref(), workload.as_ref(), caveats).refusal
    }

    /// A pod that is made from the spec of `pod`, and meets admission as it is today.
    pub(crate) fn admit_successor(&self, pod: &Pod, caveats: &mut Caveats) -> Admitted {
        if pod.mirror {
            return self.admit_copy(pod, caveats);
        }
        let admitted = self.admit((*pod.spec).clone(), None, pod.meta.as_ref(Kind::Pod), caveats);
        self.pass_webhook(admitted, &pod.meta.namespace, pod.is_daemon(), caveats)
    }

    /// `pod` as it is stored, or would be.
    pub(crate) fn admit_copy(&self, pod: &Pod, caveats: &mut Caveats) -> Admitted {
        let subject = pod.meta.as_ref(Kind::Pod);
        let admitted = if pod.uid.is_none() {
            self.admit((*pod.spec).clone(), None, subject, caveats)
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

    /// Every plugin changes the spec even after another has refused it, so that `check` can go on.
    fn admit(
        &self,
        mut spec: PodSpec,
        mutations: Option<&Mutations>,
        subject: ObjectRef<'_>,
        caveats: &mut Caveats,
    ) -> Admitted {
        note_doubtful_operators(&spec.tolerations, subject, caveats);
        let invalid = spec.tolerations.iter().find_map(Toleration::fault).map(|fault| fault.to_string());

        let ranges = in_namespace(&self.objects().limit_ranges, |it| &it.meta, subject.namespace);
        if !ranges.is_empty() || !spec.resources.pod_limits.is_empty() {
            spec.resources = Shared::new(limit_ranger::with_defaults(&spec.resources, ranges));
        }
        let mut tolerations = with_default_tolerations(&spec.tolerations);
        if self.tolerates_extended_resources {
            tolerations = tolerations.with_each(extended_resource_tolerations(&spec.resources));
        }
        spec.tolerations = Shared::new(tolerations);

        let by_project = self.apply_project_selector(&mut spec, subject.namespace, caveats).err();
        let by_priority = self.apply_priority_class(&mut spec).err();
        let by_runtime = self.apply_runtime_class(&mut spec, subject, caveats).err();
        if let Some(mutations) = mutations {
            self.repeat_mutations(&mut spec, mutations, subject, caveats);
            spec.security = mutations.security;
        }
        let refusal = invalid
            .or_else(|| limit_ranger::refusal(&spec.resources, ranges))
            .or(by_project)
            .or(by_priority)
            .or(by_runtime)
            .or_else(|| self.security_refusal(&spec, subject.namespace, caveats))
            .or_else(|| resource_quota::missing_amount(self.quotas_in(subject.namespace), &spec));
        Admitted { spec: Shared::new(spec), refusal }
    }

    /// The PodSecurity plugin.
    fn security_refusal(&self, spec: &PodSpec, namespace: &str, caveats: &mut Caveats) -> Option<String> {
        let stored = self.namespace(namespace)?;
        let level = stored.enforced_security()?;
        if self.objects().lacks_security_contexts {
            caveats.add_about("the snapshot is too old to show whether Pod Security refuses new pods in", namespace);
            return None;
        }
        let minor = stored.enforced_version().unwrap_or(u32::MAX).min(self.minor_version());
        let breach = spec.security.first_under(level, minor)?;
        Some(format!("namespace {namespace} enforces Pod Security level {level}, which forbids {breach}"))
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
