//! Budgets, and the kinds that only bear on pods.

use taintctl_core::api::node_choice::{NodeChoice, Term};
use taintctl_core::api::surge_marks::{Bounds, RaisedBounds};
use taintctl_core::api::{
    Amount, Autoscaler, Budget, BudgetRule, BudgetStatus, Claim, ContainerLimits, Kind, LimitRange, Namespace, Object,
    Remarks, RuntimeClass, Volume,
};

use super::{Converter, Result, condition, has_reason, non_empty, reference, version};
use crate::wire::{self, Int, Loose, Place};

impl Converter<'_> {
    pub(super) fn budget(&self, wire: &wire::Budget<'_>) -> Result<Budget> {
        let (spec, status) = (&wire.spec, &wire.status);
        let rule = match (
            self.amount(spec.notes.place, &spec.min_available)?,
            self.amount(spec.notes.place, &spec.max_unavailable)?,
        ) {
            (Some(_), Some(_)) => {
                return Err(
                    self.fault(spec.notes.place, "the API server refuses minAvailable together with maxUnavailable")
                );
            }
            (Some(least), None) => BudgetRule::MinAvailable(least),
            (None, Some(most)) => BudgetRule::MaxUnavailable(most),
            (None, None) => BudgetRule::Unset,
        };
        // Before policy/v1, an empty selector chose no pod, and since then it chooses all.
        let is_old = &*wire.api_version == "policy/v1beta1";
        let count = |number: Option<Int>| number.map_or(0, Int::count);
        let sync_failed =
            condition(&status.conditions, "DisruptionAllowed").is_some_and(|it| has_reason(it, "SyncFailed"));
        let is_current = count(status.observed_generation) >= count(wire.metadata.generation).max(1);
        Ok(Budget {
            meta: self.meta(Kind::Budget, &wire.metadata, Remarks::NONE),
            selector: self.selector(spec.selector.as_ref())?.filter(|selector| !(is_old && selector.is_empty())),
            rule,
            always_allows_unready: &*spec.unhealthy_policy == "AlwaysAllow",
            status: (is_current || sync_failed).then(|| BudgetStatus {
                expected: count(status.expected),
                desired: count(status.desired),
                healthy: count(status.healthy),
                sync_failed,
            }),
        })
    }

    pub(super) fn amount(&self, place: Place, written: &Loose<'_>) -> Result<Option<Amount>> {
        let amount = match written {
            Loose::Null => return Ok(None),
            Loose::Text(text) => {
                text.strip_suffix('%').and_then(|it| it.parse().ok()).filter(|&it| it <= 100).map(Amount::Percent)
            }
            _ => written.whole().and_then(|pods| pods.try_into().ok()).map(Amount::Pods),
        };
        let cause =
            || format!("found {written}, expected a number of pods without quotes, or a percentage such as \"25%\"");
        amount.map(Some).ok_or_else(|| self.fault(place, cause()))
    }

    pub(super) fn support(&self, kind: Kind, wire: &wire::Support<'_>) -> Result<Object> {
        let (metadata, spec) = (&wire.metadata, &wire.spec);
        let meta = self.meta(kind, metadata, Remarks::NONE);
        let has_mode = |mode: &str| spec.access_modes.iter().any(|it| **it == *mode);
        Ok(match kind {
            Kind::LimitRange => {
                let for_containers = spec.limits.iter().filter(|limit| &*limit.kind == "Container");
                Object::LimitRange(LimitRange {
                    meta,
                    containers: for_containers.map(|it| self.limits(it)).collect::<Result<_>>()?,
                })
            }
            Kind::RuntimeClass => Object::RuntimeClass(RuntimeClass {
                meta,
                node_selector: self.labels(&wire.scheduling.node_selector)?,
                tolerations: self.tolerations(&wire.scheduling.tolerations)?,
                overhead: self.resources(&wire.overhead.pod_fixed)?,
            }),
            Kind::Claim => Object::Claim(Claim {
                meta,
                volume: non_empty(&spec.volume),
                is_unusable: &*wire.status.phase == "Lost" || self.time(&metadata.deleted)?.is_some(),
                single_pod: has_mode("ReadWriteOncePod"),
                single_node: has_mode("ReadWriteOnce") && !has_mode("ReadWriteMany"),
            }),
            Kind::Volume => {
                let terms = spec.node_affinity.required.as_ref().map(|required| self.terms(required)).transpose()?;
                let nodes = NodeChoice { required: terms.and_then(by_labels_alone), ..NodeChoice::default() };
                Object::Volume(Volume {
                    meta,
                    labels: self.shared_labels(&metadata.labels)?,
                    nodes: self.interner.choices.share(nodes),
                })
            }
            Kind::Autoscaler | Kind::ScaledObject => {
                let count = |written: &Loose<'_>| written.whole().map(|number| Int(number).count());
                let mut target = reference(&spec.target);
                let bounds = if kind == Kind::Autoscaler {
                    Bounds { min: spec.min_replicas.map(Int::count), max: count(&spec.max_replicas) }
                } else {
                    // KEDA's default.
                    if target.kind_name.is_empty() {
                        (target.kind, target.kind_name) = (Some(Kind::Deployment), Kind::Deployment.name().into());
                    }
                    Bounds { min: count(&spec.min_replica_count), max: count(&spec.max_replica_count) }
                };
                let is_kedas = metadata.owners.iter().any(|owner| *owner.kind == *Kind::ScaledObject.name())
                    || metadata.labels.0.iter().any(|(key, _)| &**key == "scaledobject.keda.sh/name");
                Object::Autoscaler(Autoscaler {
                    kind,
                    meta,
                    version: version(metadata),
                    target,
                    bounds,
                    is_kedas: kind == Kind::Autoscaler && is_kedas,
                    is_pinned: metadata.annotations.paused_replicas != Loose::Null,
                    surge: RaisedBounds::parse(&metadata.annotations.surged_bounds),
                })
            }
            _ => Object::Namespace(Namespace {
                meta,
                labels: self.labels(&metadata.labels)?,
                has_scheduling_defaults: !(metadata.annotations.default_selector.is_empty()
                    && metadata.annotations.default_tolerations.is_empty()),
                forgiveness: (metadata.annotations.forgiveness.as_deref())
                    .map(|text| text.parse().ok().filter(|&seconds| seconds >= 0).ok_or_else(|| text.into())),
            }),
        })
    }

    fn limits(&self, wire: &wire::Limit<'_>) -> Result<ContainerLimits> {
        Ok(ContainerLimits {
            min: self.resources(&wire.min)?,
            max: self.resources(&wire.max)?,
            default_limits: self.resources(&wire.default_limits)?,
            default_requests: self.resources(&wire.default_requests)?,
        })
    }
}

/// The scheduler ignores `matchFields` in a volume's affinity, so a term with nothing else allows every node.
fn by_labels_alone(terms: Box<[Term]>) -> Option<Box<[Term]>> {
    let allows_all = terms.iter().any(|term| term.labels.is_empty() && !term.names.is_empty());
    (!allows_all).then(|| terms.into_iter().map(|term| Term { names: Box::default(), ..term }).collect())
}
