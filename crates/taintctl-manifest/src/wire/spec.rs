//! The pod spec, which pods and templates share.

use super::action::{Action, Lifecycle};
use super::declare::wire;
use super::field::{Int, Loose, Pairs, Present, Str};
use super::meta::Metadata;
use super::security::SecurityContext;

wire! {
    Template {
        "metadata" [1] => metadata: Metadata<'a>,
        "spec" [2] => spec: PodSpec<'a>,
    }

    PodSpec {
        "nodeName" [10] => node_name: Str<'a>,
        "nodeSelector" [7] => node_selector: Pairs<'a>,
        "tolerations" [22] => tolerations: Vec<Toleration<'a>>,
        "affinity" [18] => affinity: Affinity<'a>,
        "topologySpreadConstraints" [33] => spread: Vec<Spread<'a>>,
        "initContainers" [20 in Container] => init_containers: Vec<Container<'a>>,
        "containers" [2 in Container] => containers: Vec<Container<'a>>,
        "resources" [40] => resources: Resources<'a>,
        "overhead" [32 as Quantities] => overhead: Pairs<'a>,
        "volumes" [1] => volumes: Vec<Volume<'a>>,
        "hostNetwork" [11] => host_network: bool,
        "hostPID" [12 as Flag] => host_pid: Loose<'a>,
        "hostIPC" [13 as Flag] => host_ipc: Loose<'a>,
        "hostUsers" [37 as Bool] => host_users: Loose<'a>,
        "securityContext" [14 in Pod] => security: Option<Box<SecurityContext<'a>>>,
        "os" [36] => os: Named<'a>,
        "activeDeadlineSeconds" [5 as Int] => deadline: Loose<'a>,
        "restartPolicy" [3] => restart_policy: Loose<'a>,
        "runtimeClassName" [29] => runtime_class: Str<'a>,
        "schedulerName" [19] => scheduler: Str<'a>,
        "schedulingGates" [38] => gates: Vec<Named<'a>>,
        "workloadRef" [42] => gang: Option<Present>,
        "schedulingGroup" [43] => scheduling_group: Option<Present>,
        "resourceClaims" [39] => resource_claims: Vec<PodResourceClaim<'a>>,
        "evictionResponders" [44] => eviction_responders: Vec<Named<'a>>,
        "priorityClassName" [24] => priority_class: Str<'a>,
        "priority" [25] => priority: Option<Int>,
        "preemptionPolicy" [31] => preemption: Str<'a>,
        "terminationGracePeriodSeconds" [4] => grace: Option<Int>,
    }

    Named {
        "name" [1] => name: Loose<'a>,
    }

    PodResourceClaim {
        "name" [1] => name: Loose<'a>,
        "resourceClaimName" [3] => claim: Loose<'a>,
        "resourceClaimTemplateName" [4] => template: Loose<'a>,
    }

    Toleration {
        "key" [1] => key: Str<'a>,
        "operator" [2] => operator: Str<'a>,
        "value" [3] => value: Str<'a>,
        "effect" [4] => effect: Str<'a>,
        "tolerationSeconds" [5] => seconds: Option<Int>,
    }

    Affinity {
        "nodeAffinity" [1] => node: NodeAffinity<'a>,
        "podAffinity" [2] => pod: PodAffinity<'a>,
        "podAntiAffinity" [3] => pod_anti: PodAffinity<'a>,
    }

    NodeAffinity {
        "requiredDuringSchedulingIgnoredDuringExecution" [1] => required: Option<NodeSelector<'a>>,
        "preferredDuringSchedulingIgnoredDuringExecution" [2] => preferred: Vec<Preference<'a>>,
    }

    NodeSelector {
        "nodeSelectorTerms" [1] => terms: Vec<NodeTerm<'a>>,
    }

    Preference {
        "weight" [1 as Int] => weight: Loose<'a>,
        "preference" [2] => term: NodeTerm<'a>,
    }

    NodeTerm {
        "matchExpressions" [1] => labels: Vec<Requirement<'a>>,
        "matchFields" [2] => fields: Vec<Requirement<'a>>,
    }

    Requirement {
        "key" [1] => key: Str<'a>,
        "operator" [2] => operator: Str<'a>,
        "values" [3] => values: Vec<Option<Str<'a>>>,
        "minValues" [] => min_values: Loose<'a>,
    }

    Selector {
        "matchLabels" [1] => labels: Pairs<'a>,
        "matchExpressions" [2] => expressions: Vec<Requirement<'a>>,
    }

    PodAffinity {
        "requiredDuringSchedulingIgnoredDuringExecution" [1] => required: Vec<PodTerm<'a>>,
        "preferredDuringSchedulingIgnoredDuringExecution" [2] => preferred: Vec<PodPreference<'a>>,
    }

    PodPreference {
        "weight" [1 as Int] => weight: Loose<'a>,
        "podAffinityTerm" [2] => term: PodTerm<'a>,
    }

    PodTerm {
        "labelSelector" [1] => selector: Option<Selector<'a>>,
        "namespaces" [2] => namespaces: Vec<Str<'a>>,
        "namespaceSelector" [4] => namespace_selector: Option<Selector<'a>>,
        "matchLabelKeys" [5] => match_keys: Vec<Str<'a>>,
        "mismatchLabelKeys" [6] => mismatch_keys: Vec<Str<'a>>,
        "topologyKey" [3] => key: Str<'a>,
    }

    Spread {
        "labelSelector" [4] => selector: Option<Selector<'a>>,
        "matchLabelKeys" [8] => match_keys: Vec<Str<'a>>,
        "topologyKey" [2] => key: Str<'a>,
        "maxSkew" [1] => max_skew: Option<Int>,
        "minDomains" [5] => min_domains: Option<Int>,
        "whenUnsatisfiable" [3] => when_unsatisfiable: Str<'a>,
        "nodeAffinityPolicy" [6] => affinity_policy: Str<'a>,
        "nodeTaintsPolicy" [7] => taints_policy: Str<'a>,
    }

    Container {
        "name" [1] => name: Loose<'a>,
        "image" [2] => image: Loose<'a>,
        "restartPolicy" [24] => restart_policy: Str<'a>,
        "ports" [6] => ports: Vec<Port<'a>>,
        "startupProbe" [22 in Probe] => startup_probe: Option<Box<Action<'a>>>,
        "readinessProbe" [11 in Probe] => readiness_probe: Option<Box<Action<'a>>>,
        "livenessProbe" [10 in Probe] => liveness_probe: Option<Box<Action<'a>>>,
        "lifecycle" [12 in Hook] => lifecycle: Option<Box<Lifecycle<'a>>>,
        "imagePullPolicy" [14] => pull_policy: Loose<'a>,
        "volumeMounts" [9] => mounts: Vec<Mount<'a>>,
        "securityContext" [15] => security: Option<Box<SecurityContext<'a>>>,
        "resources" [8] => resources: Resources<'a>,
    }

    Mount {
        "name" [1] => name: Loose<'a>,
        "readOnly" [2 as Flag] => is_read_only: Loose<'a>,
    }

    InlineCsi {
        "driver" [1] => driver: Loose<'a>,
    }

    HostPath {
        "path" [1] => path: Loose<'a>,
        "type" [2] => kind: Loose<'a>,
    }

    Port {
        "containerPort" [3 as Int] => container_port: Loose<'a>,
        "hostPort" [2 as NonZero] => host_port: Option<Int>,
        "hostIP" [5] => host_ip: Str<'a>,
        "protocol" [4] => protocol: Str<'a>,
    }

    Resources {
        "requests" [2 as Quantities] => requests: Pairs<'a>,
        "limits" [1 as Quantities] => limits: Pairs<'a>,
    }

    Volume {
        "name" [1] => name: Loose<'a>,
        "emptyDir" [2/2] => empty_dir: Option<Present>,
        "persistentVolumeClaim" [2/10] => claim: ClaimSource<'a>,
        "ephemeral" [2/29] => ephemeral: Option<Present>,
        "gcePersistentDisk" [2/3] => gce_disk: Option<Present>,
        "awsElasticBlockStore" [2/4] => aws_disk: Option<Present>,
        "iscsi" [2/8] => iscsi: Option<Present>,
        "rbd" [2/11] => rbd: Option<Present>,
        "hostPath" [2/1] => host_path: Option<HostPath<'a>>,
        "csi" [2/28] => csi: InlineCsi<'a>,
        "nfs" [2/7] => nfs: Option<Present>,
        "cephfs" [2/14] => cephfs: Option<Present>,
        "azureDisk" [2/22] => azure_disk: Option<Present>,
        "azureFile" [2/18] => azure_file: Option<Present>,
        "flexVolume" [2/12] => flex: Option<Present>,
        "gitRepo" [2/5] => git: Option<Present>,
    }

    ClaimSource {
        "claimName" [1] => name: Str<'a>,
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
