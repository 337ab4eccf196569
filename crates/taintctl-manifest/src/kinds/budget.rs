//! PodDisruptionBudgets.

use taintctl_core::api::{self, BudgetRule, Remarks};

use crate::convert::{Converter, Result, condition, has_reason, non_empty};
use crate::wire::{Condition, Int, Loose, Selector, Str, object, wire};

object! {
    Budget {
        "spec" => spec: BudgetSpec<'a>,
        "status" => status: BudgetStatus<'a>,
    }
}

wire! {
    BudgetSpec {
        "selector" => selector: Option<Selector<'a>>,
        "minAvailable" => min_available: Loose<'a>,
        "maxUnavailable" => max_unavailable: Loose<'a>,
        "unhealthyPodEvictionPolicy" => unhealthy_policy: Str<'a>,
    }

    BudgetStatus {
        "observedGeneration" => observed_generation: Option<Int>,
        "expectedPods" => expected: Option<Int>,
        "desiredHealthy" => desired: Option<Int>,
        "currentHealthy" => healthy: Option<Int>,
        "conditions" => conditions: Vec<Condition<'a>>,
    }
}

pub(super) fn convert(converter: &Converter<'_>, wire: &Budget<'_>) -> Result<api::Budget> {
    let (spec, status) = (&wire.spec, &wire.status);
    let rule = match (
        converter.amount(spec.notes.place, &spec.min_available)?,
        converter.amount(spec.notes.place, &spec.max_unavailable)?,
    ) {
        (Some(_), Some(_)) => {
            return Err(
                converter.fault(spec.notes.place, "the API server refuses minAvailable together with maxUnavailable")
            );
        }
        (Some(least), None) => BudgetRule::MinAvailable(least),
        (None, Some(most)) => BudgetRule::MaxUnavailable(most),
        (None, None) => BudgetRule::Unset,
    };
    // Before policy/v1, an empty selector chose no pod, and since then it chooses all.
    let is_old = &*wire.api_version == "policy/v1beta1";
    let count = |number: Option<Int>| number.map_or(0, Int::count);
    let sync_failed = condition(&status.conditions, "DisruptionAllowed").is_some_and(|it| has_reason(it, "SyncFailed"));
    let is_current = count(status.observed_generation) >= count(wire.metadata.generation).max(1);
    Ok(api::Budget {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        selector: converter.selector(spec.selector.as_ref())?.filter(|selector| !(is_old && selector.is_empty())),
        rule,
        always_allows_unready: &*spec.unhealthy_policy == "AlwaysAllow",
        lifted_by: non_empty(&wire.metadata.annotations.lifted_by),
        owned_by: non_empty(wire.metadata.annotations.owned_by.text()),
        status: (is_current || sync_failed).then(|| api::BudgetStatus {
            expected: count(status.expected),
            desired: count(status.desired),
            healthy: count(status.healthy),
            sync_failed,
        }),
    })
}
