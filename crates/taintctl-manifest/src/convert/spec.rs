//! The pod spec, which pods and templates share.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use taintctl_core::Text;
use taintctl_core::api::ClaimSource;
use taintctl_core::api::PodPreference;
use taintctl_core::api::node_choice::{NodeChoice, Term};
use taintctl_core::api::toleration::{Effects, Operator, Toleration, Tolerations};
use taintctl_core::api::{
    AlphaAnnotation, Container, ContainerRole, HostPort, PodResources, PodSpec, PodTerm, Remarks, Spread, Topology,
    Unmodelled,
};

use super::converter::{Converter, Result};
use super::on_host::{keeps_data_on_host, local_images};
use super::security::privileges;
use super::values::{non_empty, priority, texts};
use crate::fault::Fault;
use crate::wire::{self, Int};

impl Converter<'_> {
    /// The spec as a template has it. `choice` and `resources` come apart, since a pod's differ from what it says.
    pub(crate) fn spec(
        &self,
        wire: &wire::PodSpec<'_>,
        choice: NodeChoice,
        resources: PodResources,
    ) -> Result<PodSpec> {
        self.refuse_buried_tolerations(wire)?;
        let terms = |affinity: &wire::PodAffinity<'_>| {
            affinity.required.iter().map(|it| self.pod_term(it)).collect::<Result<_>>()
        };
        let (soft_spread, hard_spread): (Vec<_>, Vec<_>) =
            wire.spread.iter().partition(|spread| &*spread.when_unsatisfiable == "ScheduleAnyway");
        Ok(PodSpec {
            tolerations: self.interner.tolerations.share(self.tolerations(&wire.tolerations)?),
            choice: self.interner.choices.share(choice),
            resources: self.interner.pod_resources.share(resources),
            topology: Topology {
                affinity: terms(&wire.affinity.pod)?,
                anti_affinity: terms(&wire.affinity.pod_anti)?,
                spread: hard_spread.into_iter().map(|spread| self.spread(spread)).collect::<Result<_>>()?,
                preferences: self.pod_preferences(wire),
                soft_spread: soft_spread.into_iter().filter_map(|spread| self.spread(spread).ok()).collect(),
                crosses_namespaces: [&wire.affinity.pod, &wire.affinity.pod_anti].into_iter().any(crosses_namespaces),
            },
            node_name: non_empty(&wire.node_name),
            runtime_class: non_empty(&wire.runtime_class),
            host_network: wire.host_network,
            resource_claims: resource_claims(wire),
            host_ports: self.host_ports(wire)?,
            has_empty_dir: wire.volumes.iter().any(wire::Volume::is_empty_dir),
            keeps_data_on_host: keeps_data_on_host(wire),
            local_images: local_images(wire),
            inline_drivers: wire.volumes.iter().filter_map(|volume| non_empty(volume.csi.driver.text())).collect(),
            priority_class: non_empty(&wire.priority_class),
            priority: priority(wire.priority),
            never_preempts: &*wire.preemption == "Never",
            grace_seconds: wire.grace.map(Int::count).filter(|&seconds| seconds != PodSpec::DEFAULT_GRACE_SECONDS),
            probe_delay_seconds: probe_delay_seconds(wire),
            has_probe: containers(wire).any(|(_, it)| it.startup_probe.is_some() || it.readiness_probe.is_some()),
            pre_stop_seconds: pre_stop_seconds(wire),
            has_deadline: wire.deadline != wire::Loose::Null,
            runs_to_completion: matches!(wire.restart_policy.text(), "Never" | "OnFailure"),
            security: privileges(wire).breaches(),
            unmodelled: unmodelled(wire),
        })
    }

    /// Catches a list of tolerations inside a field that is skipped without a look, such as `dnsConfig`.
    fn refuse_buried_tolerations(&self, wire: &wire::PodSpec<'_>) -> Result<()> {
        const KEY: &str = "\"tolerations\":";
        static FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(KEY));
        if !wire.tolerations.is_empty() || self.is_from_api() {
            return Ok(());
        }
        let is_filled = |at: &usize| {
            let list = self.text[at + KEY.len()..].trim_start().strip_prefix('[');
            list.is_some_and(|items| items.trim_start().starts_with('{'))
        };
        match FINDER.find_iter(self.text.as_bytes()).find(is_filled) {
            Some(at) => Err(Fault::at(
                self.line_at(at),
                "`tolerations` is misplaced, or cancelled by a later key; it goes in the pod's spec, once, beside `containers`",
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn tolerations(&self, wire: &[wire::Toleration<'_>]) -> Result<Tolerations> {
        const FIELDS: &str = "tolerations have key, operator, value, effect and tolerationSeconds";
        wire.iter()
            .map(|it| self.refuse_unknown_key(it.notes.unknown_key.as_ref(), FIELDS).map(|()| toleration(it)))
            .collect()
    }

    /// The lines and annotations of a spec that findings can point to.
    pub(crate) fn remarks(&self, metadata: &wire::Metadata<'_>, wire: &wire::PodSpec<'_>) -> Remarks {
        Remarks {
            alpha: self.alpha_tolerations(metadata),
            entries: wire.tolerations.iter().map_while(|it| self.origin(it.notes.place.or(wire.notes.place))).collect(),
            node_name_line: self.line(wire.node_name.place()),
            ..Remarks::NONE
        }
    }

    pub(crate) fn alpha_tolerations(&self, metadata: &wire::Metadata<'_>) -> Option<AlphaAnnotation> {
        let json = &metadata.annotations.alpha_tolerations;
        holds_entries(json).then(|| AlphaAnnotation {
            line: self.line(metadata.annotations.notes.place),
            tolerations: match serde_json::from_str::<Vec<wire::Toleration<'_>>>(json) {
                Ok(listed) => Ok(listed.iter().map(toleration).collect()),
                Err(error) => Err(Fault::from_json(&error, 0).cause),
            },
            on_object: true,
            on_template: false,
        })
    }

    pub(crate) fn choice(&self, wire: &wire::PodSpec<'_>) -> Result<NodeChoice> {
        let affinity = &wire.affinity.node;
        Ok(NodeChoice {
            selector: self.labels(&wire.node_selector)?,
            required: affinity.required.as_ref().map(|required| self.terms(required)).transpose()?,
            preferred: affinity
                .preferred
                .iter()
                .map(|preference| Ok((weight(&preference.weight).unsigned_abs(), self.term(&preference.term)?)))
                .collect::<Result<_>>()?,
        })
    }

    pub(crate) fn terms(&self, wire: &wire::NodeSelector<'_>) -> Result<Box<[Term]>> {
        wire.terms.iter().map(|term| self.term(term)).collect()
    }

    fn term(&self, wire: &wire::NodeTerm<'_>) -> Result<Term> {
        Ok(Term {
            labels: wire.labels.iter().map(|it| self.requirement(it)).collect::<Result<_>>()?,
            names: wire.fields.iter().map(|it| self.requirement(it)).collect::<Result<_>>()?,
        })
    }

    /// A preference only moves a score, so one that the API server would refuse is left out.
    fn pod_preferences(&self, wire: &wire::PodSpec<'_>) -> Box<[PodPreference]> {
        let signed = [(1, &wire.affinity.pod), (-1, &wire.affinity.pod_anti)];
        let written =
            signed.into_iter().flat_map(|(sign, affinity)| affinity.preferred.iter().map(move |it| (sign, it)));
        written
            .filter_map(|(sign, it)| {
                Some(PodPreference { weight: sign * weight(&it.weight), term: self.pod_term(&it.term).ok()? })
            })
            .collect()
    }

    fn pod_term(&self, wire: &wire::PodTerm<'_>) -> Result<PodTerm> {
        Ok(PodTerm {
            selector: self.selector(wire.selector.as_ref())?,
            namespaces: texts(&wire.namespaces),
            namespace_selector: self.selector(wire.namespace_selector.as_ref())?,
            match_keys: texts(&wire.match_keys),
            mismatch_keys: texts(&wire.mismatch_keys),
            key: (*wire.key).into(),
        })
    }

    fn spread(&self, wire: &wire::Spread<'_>) -> Result<Spread> {
        Ok(Spread {
            selector: self.selector(wire.selector.as_ref())?,
            match_keys: texts(&wire.match_keys),
            key: (*wire.key).into(),
            max_skew: wire.max_skew.map_or(1, Int::count),
            min_domains: wire.min_domains.map_or(1, Int::count),
            honours_affinity: &*wire.affinity_policy != "Ignore",
            honours_taints: &*wire.taints_policy == "Honor",
        })
    }

    pub(crate) fn pod_resources(&self, wire: &wire::PodSpec<'_>) -> Result<PodResources> {
        let container = |(role, it): (ContainerRole, &wire::Container<'_>)| {
            Ok(Container::new(role, self.resources(&it.resources.requests)?, self.resources(&it.resources.limits)?))
        };
        Ok(PodResources {
            containers: containers(wire).map(container).collect::<Result<_>>()?,
            pod_requests: self.resources(&wire.resources.requests)?,
            pod_limits: self.resources(&wire.resources.limits)?,
            overhead: self.resources(&wire.overhead)?,
        })
    }

    fn host_ports(&self, wire: &wire::PodSpec<'_>) -> Result<Box<[HostPort]>> {
        let mut taken = Vec::new();
        for port in containers(wire).filter(|(role, _)| *role != ContainerRole::Init).flat_map(|(_, it)| &it.ports) {
            let number = match (port.host_port, &port.container_port) {
                (Some(Int(number @ 1..)), _) => number,
                (_, own) if wire.host_network && *own != wire::Loose::Null => own.whole().ok_or_else(|| {
                    self.fault(
                        port.notes.place,
                        format!("containerPort: found {own}, expected a whole number without quotes"),
                    )
                })?,
                _ => continue,
            };
            taken.push(HostPort {
                port: number.try_into().unwrap_or(i32::MAX),
                protocol: non_empty(&port.protocol).unwrap_or(Text::const_new("TCP")),
                address: non_empty(&port.host_ip).filter(|address| address != "0.0.0.0"),
            });
        }
        Ok(taken.into())
    }
}

/// Whether an alpha annotation says anything.
pub(crate) fn holds_entries(json: &str) -> bool {
    !matches!(json.trim(), "" | "[]" | "null")
}

fn probe_delay_seconds(wire: &wire::PodSpec<'_>) -> u32 {
    let probes = containers(wire).flat_map(|(_, container)| [&container.startup_probe, &container.readiness_probe]);
    probes.flatten().filter_map(|probe| probe.delay.whole()).max().map_or(0, |seconds| Int(seconds).count())
}

fn pre_stop_seconds(wire: &wire::PodSpec<'_>) -> u32 {
    let hooks = containers(wire).filter_map(|(_, container)| container.lifecycle.as_ref());
    hooks.filter_map(|hooks| hooks.pre_stop.sleep_seconds()).max().map_or(0, |seconds| Int(seconds).count())
}

fn weight(written: &wire::Loose<'_>) -> i32 {
    written.whole().map_or(1, |weight| weight.clamp(1, 100) as i32)
}

fn crosses_namespaces(affinity: &wire::PodAffinity<'_>) -> bool {
    affinity.required.iter().any(|it| !it.namespaces.is_empty() || it.namespace_selector.is_some())
        || affinity.preferred.iter().any(|it| !it.term.namespaces.is_empty() || it.term.namespace_selector.is_some())
}

fn toleration(wire: &wire::Toleration<'_>) -> Toleration {
    Toleration {
        key: (*wire.key).into(),
        operator: Operator::named(&wire.operator),
        value: (*wire.value).into(),
        effects: Effects::named(&wire.effect),
        seconds: wire.seconds.map(|Int(seconds)| seconds),
    }
}

pub(crate) fn containers<'w, 'a>(
    wire: &'w wire::PodSpec<'a>,
) -> impl Iterator<Item = (ContainerRole, &'w wire::Container<'a>)> {
    let role = |init: &wire::Container<'_>| {
        if &*init.restart_policy == "Always" { ContainerRole::Sidecar } else { ContainerRole::Init }
    };
    wire.init_containers
        .iter()
        .map(move |init| (role(init), init))
        .chain(wire.containers.iter().map(|it| (ContainerRole::Main, it)))
}

pub(crate) fn claims(wire: &wire::PodSpec<'_>) -> Vec<Text> {
    let mut claims: Vec<_> = wire.volumes.iter().filter_map(|volume| non_empty(&volume.claim.name)).collect();
    claims.shrink_to_fit();
    claims
}

fn resource_claims(wire: &wire::PodSpec<'_>) -> Box<[ClaimSource]> {
    let sources =
        wire.resource_claims.iter().map(|it| match (non_empty(it.claim.text()), non_empty(it.template.text())) {
            (Some(claim), _) => ClaimSource::Named(claim),
            (None, Some(template)) => ClaimSource::Template(template),
            (None, None) => ClaimSource::Unknown,
        });
    sources.collect()
}

fn unmodelled(wire: &wire::PodSpec<'_>) -> Box<[Unmodelled]> {
    let found = [
        non_empty(&wire.scheduler).filter(|name| name != "default-scheduler").map(Unmodelled::Scheduler),
        (!wire.gates.is_empty()).then_some(Unmodelled::SchedulingGates),
        (wire.gang.is_some() || wire.scheduling_group.is_some()).then_some(Unmodelled::Gang),
        wire.volumes.iter().any(|volume| volume.ephemeral.is_some()).then_some(Unmodelled::EphemeralVolume),
        wire.volumes.iter().any(wire::Volume::is_inline_disk).then_some(Unmodelled::InlineDisk),
        (!wire.eviction_responders.is_empty()).then_some(Unmodelled::EvictionResponders),
    ];
    found.into_iter().flatten().collect()
}
