//! The plans that `plan` and the verbs have in common.

use anyhow::{Result, bail};
use taintctl_core::answers::plan::{self, Assumptions};
use taintctl_core::api::taint_edit::TaintEdit;
use taintctl_core::ops::cordon::Direction;
use taintctl_core::ops::drain::DrainOptions;
use taintctl_core::ops::roll::{Goal, RollOptions, Selection};
use taintctl_core::state::{Cluster, NodeId};

use crate::render::{Forecast, text};

#[derive(Clone, Copy)]
pub(super) enum NodeChange<'a> {
    Taint(&'a TaintEdit),
    Cordon(Direction),
    Drain(&'a DrainOptions),
}

impl NodeChange<'_> {
    pub(super) fn forecast<'c>(
        self,
        cluster: &'c mut Cluster,
        order: &[NodeId],
        assumptions: Assumptions,
    ) -> Forecast<'c> {
        let nodes = cluster.fleet.set_of(order.iter().copied());
        let named = cluster.fleet.describe(&nodes);
        let (action, plan) = match self {
            Self::Taint(edit) => {
                let (mut plan, refusals) = plan::taint(cluster, &nodes, edit, assumptions);
                let fleet = &plan.cluster.fleet;
                for (node, refusal) in refusals {
                    let doubt = format!(
                        "the command would fail on these nodes, and leave them as they are ({})",
                        refusal.cause()
                    );
                    plan.caveats.add_about(doubt, fleet[node].name());
                }
                (text::taint_action(&fleet.describe(&plan.targets), edit), plan)
            }
            Self::Cordon(direction) => {
                let verb = if direction == Direction::Cordon { "Cordoning" } else { "Uncordoning" };
                (format!("{verb} {named}"), plan::cordon(cluster, &nodes, direction, assumptions))
            }
            Self::Drain(options) => (format!("Draining {named}"), plan::drain(cluster, order, options, assumptions)),
        };
        let could_be_paced = matches!(self, Self::Drain(options) if !options.is_safe());
        Forecast { action, plan, assumptions, could_be_paced }
    }
}

pub(super) fn forecast_roll<'c>(
    cluster: &'c mut Cluster,
    options: &RollOptions,
    assumptions: Assumptions,
) -> Result<Forecast<'c>> {
    let plan = plan::roll(cluster, options, assumptions)?;
    if let (Selection::Selected(selector), true) =
        (&options.selection, plan.targets.is_empty() && !options.ignores_missing)
    {
        // An empty roll for a mistyped label would be reassuring and wrong.
        bail!("no node matches {selector}");
    }
    let verb = if options.goal == Goal::Retire { "Retiring" } else { "Rolling" };
    let nodes = if plan.targets.is_empty() {
        options.selection.to_string()
    } else {
        plan.cluster.fleet.describe(&plan.targets)
    };
    let action = format!("{verb} {nodes}");
    Ok(Forecast { action, plan, assumptions, could_be_paced: false })
}
