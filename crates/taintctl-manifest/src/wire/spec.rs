//! The pod spec, which pods and templates share.

use super::action::{Action, Lifecycle};
use super::declare::wire;
use super::field::{Int, Loose, Pairs, Present, Str};
use super::meta::Metadata;
use super::security::SecurityContext;

wire! {
    Template {
        "metadata" => metadata: Metadata<'a>,
        "spec" => spec: PodSpec<'a>,
    }

    PodSpec {
        "nodeName" => node_name: Str<'a>,
        "nodeSelector" => node_selector: Pairs<'a>,
        "tolerations" => tolerations: Vec<Toleration<'a>>,
        "affinity" => affinity: Affinity<'a>,
        "topologySpreadConstraints" => spread: Vec<Spread<'a>>,
        "initContainers" => init_containers: Vec<Container<'a>>,
        "containers" => containers: Vec<Container<'a>>,
        "resources" => resources: Resources<'a>,
        "overhead" => overhead: Pairs<'a>,
        "volumes" => volumes: Vec<Volume<'a>>,
        "hostNetwork" => host_network: bool,
        "hostPID" => host_pid: Loose<'a>,
        "hostIPC" => host_ipc: Loose<'a>,
        "hostUsers" => host_users: Loose<'a>,
        "securityContext" => security: Option<Box<SecurityContext<'a>>>,
        "os" => os: Named<'a>,
        "activeDeadlineSeconds" => deadline: Loose<'a>,
        "restartPolicy" => restart_policy: Loose<'a>,
        "runtimeClassName" => runtime_class: Str<'a>,
        "schedulerName" => scheduler: Str<'a>,
        "schedulingGates" => gates: Vec<Named<'a>>,
        "workloadRef" => gang: Option<Present>,
        "schedulingGroup" => scheduling_group: Option<Present>,
        "resourceClaims" => resource_claims: Vec<PodResourceClaim<'a>>,
        "evictionResponders" => eviction_responders: Vec<Named<'a>>,
        "priorityClassName" => priority_class: Str<'a>,
        "priority" => priority: Option<Int>,
        "preemptionPolicy" => preemption: Str<'a>,
        "terminationGracePeriodSeconds" => grace: Option<Int>,
    }

    Named {
        "name" => name: Loose<'a>,
    }

    PodResourceClaim {
        "name" => name: Loose<'a>,
        "resourceClaimName" => claim: Loose<'a>,
        "resourceClaimTemplateName" => template: Loose<'a>,
    }

    Toleration {
        "key" => key: Str<'a>,
        "operator" => operator: Str<'a>,
        "value" => value: Str<'a>,
        "effect" => effect: Str<'a>,
        "tolerationSeconds" => seconds: Option<Int>,
    }

    Affinity {
        "nodeAffinity" => node: NodeAffinity<'a>,
        "podAffinity" => pod: PodAffinity<'a>,
        "podAntiAffinity" => pod_anti: PodAffinity<'a>,
    }

    NodeAffinity {
        "requiredDuringSchedulingIgnoredDuringExecution" => required: Option<NodeSelector<'a>>,
        "preferredDuringSchedulingIgnoredDuringExecution" => preferred: Vec<Preference<'a>>,
    }

    NodeSelector {
        "nodeSelectorTerms" => terms: Vec<NodeTerm<'a>>,
    }

    Preference {
        "weight" => weight: Loose<'a>,
        "preference" => term: NodeTerm<'a>,
    }

    NodeTerm {
        "matchExpressions" => labels: Vec<Requirement<'a>>,
        "matchFields" => fields: Vec<Requirement<'a>>,
    }

    Requirement {
        "key" => key: Str<'a>,
        "operator" => operator: Str<'a>,
        "values" => values: Vec<Option<Str<'a>>>,
        "minValues" => min_values: Loose<'a>,
    }

    Selector {
        "matchLabels" => labels: Pairs<'a>,
        "matchExpressions" => expressions: Vec<Requirement<'a>>,
    }

    PodAffinity {
        "requiredDuringSchedulingIgnoredDuringExecution" => required: Vec<PodTerm<'a>>,
        "preferredDuringSchedulingIgnoredDuringExecution" => preferred: Vec<PodPreference<'a>>,
    }

    PodPreference {
        "weight" => weight: Loose<'a>,
        "podAffinityTerm" => term: PodTerm<'a>,
    }

    PodTerm {
        "labelSelector" => selector: Option<Selector<'a>>,
        "namespaces" => namespaces: Vec<Str<'a>>,
        "namespaceSelector" => namespace_selector: Option<Selector<'a>>,
        "matchLabelKeys" => match_keys: Vec<Str<'a>>,
        "mismatchLabelKeys" => mismatch_keys: Vec<Str<'a>>,
        "topologyKey" => key: Str<'a>,
    }

    Spread {
        "labelSelector" => selector: Option<Selector<'a>>,
        "matchLabelKeys" => match_keys: Vec<Str<'a>>,
        "topologyKey" => key: Str<'a>,
        "maxSkew" => max_skew: Option<Int>,
        "minDomains" => min_domains: Option<Int>,
        "whenUnsatisfiable" => when_unsatisfiable: Str<'a>,
        "nodeAffinityPolicy" => affinity_policy: Str<'a>,
        "nodeTaintsPolicy" => taints_policy: Str<'a>,
    }

    Container {
        "name" => name: Loose<'a>,
        "image" => image: Loose<'a>,
        "restartPolicy" => restart_policy: Str<'a>,
        "ports" => ports: Vec<Port<'a>>,
        "startupProbe" => startup_probe: Option<Box<Action<'a>>>,
        "readinessProbe" => readiness_probe: Option<Box<Action<'a>>>,
        "livenessProbe" => liveness_probe: Option<Box<Action<'a>>>,
        "lifecycle" => lifecycle: Option<Box<Lifecycle<'a>>>,
        "imagePullPolicy" => pull_policy: Loose<'a>,
        "volumeMounts" => mounts: Vec<Mount<'a>>,
        "securityContext" => security: Option<Box<SecurityContext<'a>>>,
        "resources" => resources: Resources<'a>,
    }

    Mount {
        "name" => name: Loose<'a>,
        "readOnly" => is_read_only: Loose<'a>,
    }

    InlineCsi {
        "driver" => driver: Loose<'a>,
    }

    HostPath {
        "path" => path: Loose<'a>,
        "type" => kind: Loose<'a>,
    }

    Port {
        "containerPort" => container_port: Loose<'a>,
        "hostPort" => host_port: Option<Int>,
        "hostIP" => host_ip: Str<'a>,
        "protocol" => protocol: Str<'a>,
    }

    Resources {
        "requests" => requests: Pairs<'a>,
        "limits" => limits: Pairs<'a>,
    }

    Volume {
        "name" => name: Loose<'a>,
        "emptyDir" => empty_dir: Option<Present>,
        "persistentVolumeClaim" => claim: ClaimSource<'a>,
        "ephemeral" => ephemeral: Option<Present>,
        "gcePersistentDisk" => gce_disk: Option<Present>,
        "awsElasticBlockStore" => aws_disk: Option<Present>,
        "iscsi" => iscsi: Option<Present>,
        "rbd" => rbd: Option<Present>,
        "hostPath" => host_path: Option<HostPath<'a>>,
        "csi" => csi: InlineCsi<'a>,
        "nfs" => nfs: Option<Present>,
        "cephfs" => cephfs: Option<Present>,
        "azureDisk" => azure_disk: Option<Present>,
        "azureFile" => azure_file: Option<Present>,
        "flexVolume" => flex: Option<Present>,
        "gitRepo" => git: Option<Present>,
    }

    ClaimSource {
        "claimName" => name: Str<'a>,
    }
}

impl<'a> Container<'a> {
    /// Its probes and hooks.
    pub(crate) fn actions(&self) -> impl Iterator<Item = &Action<'a>> {
        let probes = [&self.startup_probe, &self.readiness_probe, &self.liveness_probe].into_iter().flatten();
        probes.map(|probe| &**probe).chain(self.lifecycle.iter().flat_map(|it| [&it.post_start, &it.pre_stop]))
    }

    fn actions_mut(&mut self) -> impl Iterator<Item = &mut Action<'a>> {
        let probes =
            [&mut self.startup_probe, &mut self.readiness_probe, &mut self.liveness_probe].into_iter().flatten();
        let hooks = self.lifecycle.iter_mut().flat_map(|it| [&mut it.post_start, &mut it.pre_stop]);
        probes.map(|probe| &mut **probe).chain(hooks)
    }
}

impl Volume<'_> {
    pub(crate) fn is_inline_disk(&self) -> bool {
        [&self.gce_disk, &self.aws_disk, &self.iscsi, &self.rbd].iter().any(|source| source.is_some())
    }

    /// Whether it names its storage itself, and not through a claim or a CSI driver.
    pub(crate) fn is_direct(&self) -> bool {
        let others = [&self.nfs, &self.cephfs, &self.azure_disk, &self.azure_file, &self.flex, &self.git];
        self.is_inline_disk() || self.host_path.is_some() || others.iter().any(|source| source.is_some())
    }

    /// A volume that names no source is an `emptyDir` to the API server.
    pub(crate) fn is_empty_dir(&self) -> bool {
        self.empty_dir.is_some() || (!self.has_read_source() && self.notes.unknown_key.is_none())
    }

    fn has_read_source(&self) -> bool {
        self.empty_dir.is_some()
            || self.ephemeral.is_some()
            || !self.claim.name.is_empty()
            || self.is_direct()
            || self.csi.driver != Loose::Null
    }
}

impl PodSpec<'_> {
    /// Drops the volumes whose source was not read, which would otherwise be saved as having none, and
    /// every command.
    pub(crate) fn prune(&mut self) {
        self.volumes.retain(|volume| volume.has_read_source() || volume.is_empty_dir());
        let is_host_path = |name: &Loose<'_>| self.volumes.iter().any(|it| it.name == *name && it.host_path.is_some());
        for container in self.init_containers.iter_mut().chain(&mut self.containers) {
            container.mounts.retain(|mount| is_host_path(&mount.name));
            container.actions_mut().for_each(Action::prune);
        }
    }
}
