//! What a roll says as it ends.

use taintctl_core::answers::plan::{causes_of, group_by_cause};
use taintctl_core::api::prose::{count, list, sample, span};
use taintctl_core::api::roll_record::Pause;
use taintctl_core::api::time::Time;
use taintctl_core::ops::roll::{Ailment, Fault, Goal, NodePhase, NodeStatus, RollStatus, Stop};

const NAMED_NODES: usize = 20;

pub(super) fn done_word(goal: &Goal) -> &'static str {
    match goal {
        Goal::Maintain(_) => "done",
        Goal::Retire => "retired",
        Goal::Undo => "undone",
    }
}

pub(crate) fn roll_summary(status: &RollStatus, now: Time) -> Vec<String> {
    let names = |test: fn(&NodePhase) -> bool| Vec::from_iter(status.nodes_in(test).map(|node| &node.name));
    let mut lines = vec![match (&status.goal, names(|phase| *phase == NodePhase::Undone).len()) {
        (Goal::Undo, 0) if status.is_success() => "No roll has left anything on these nodes.".to_owned(),
        (Goal::Undo, undone) => format!("{} undone.", count(undone, "node")),
        _ if status.nodes.is_empty() && status.is_success() => "No node matches, so there is nothing to do.".to_owned(),
        _ if status.nodes.iter().all(|node| node.phase == NodePhase::NotNeeded) && status.is_success() => {
            format!("{} of {} done: none needs the roll.", status.nodes.len(), count(status.nodes.len(), "node"))
        }
        _ => format!(
            "{} of {} {} in {}, with {}.",
            names(NodePhase::is_done).len(),
            count(status.nodes.len(), "node"),
            done_word(&status.goal),
            span(now.since(status.began)),
            count(status.evictions, "eviction")
        ),
    }];
    for NodeStatus { name, phase, after_hook, .. } in &status.nodes {
        lines.extend(after_hook.iter().map(|failure| format!("Failed: the --after of {name} {failure}")));
        if let NodePhase::Failed(why) = phase {
            let is_in_use =
                matches!(why, Fault::Unhealthy { ailment: Ailment::BackInUse, .. }) || why.leaves_in_service();
            lines.push(format!("Failed{}: {name}, as {why}", if is_in_use { "" } else { ", and still cordoned" }));
        }
    }
    if let Some(stop @ (Stop::Unrecovered { .. } | Stop::Api(_))) = &status.stop {
        lines.push(format!("Failed, as {stop}"));
    } else if let Some(stop @ (Stop::Gate { .. } | Stop::Kured { .. } | Stop::Handover(_) | Stop::Window)) =
        status.stop.as_ref().filter(|_| !status.is_success())
    {
        lines.push(format!("Stopped, as {stop}"));
    }
    match (&status.pauses[..], status.is_success()) {
        ([], _) => {}
        (_, true) if status.nodes.is_empty() => {}
        (pauses, true) => lines.push(format!("The roll is over, and with it the pause {}.", list(pauses))),
        (pauses, false) if pauses.iter().all(Pause::is_for_failure) => {
            lines.push("No further node starts until somebody has looked, and run --resume --reason failed.".to_owned())
        }
        (pauses, false) => lines.push(format!("Paused {}, until --resume.", list(pauses))),
    }
    let skipped = Vec::from_iter(status.nodes.iter().filter_map(|node| match &node.phase {
        NodePhase::Skipped(why) => Some((&node.name, causes_of(why))),
        _ => None,
    }));
    for group in group_by_cause(skipped.iter().map(|(node, causes)| (*node, &causes[..]))) {
        lines.push(format!("Skipped: {}: {}", sample(group.nodes, NAMED_NODES), group.message));
    }
    let kept_cordons = status.nodes.iter().filter(|node| node.stays_cordoned && node.phase.is_done());
    let down = status.nodes.iter().filter(|node| node.is_down && node.phase.is_done());
    let (unneeded, maintained): (Vec<_>, Vec<_>) = down.partition(|node| node.phase == NodePhase::NotNeeded);
    let maintained = maintained.into_iter().filter(|_| status.goal != Goal::Retire);
    for (what, nodes) in [
        ("Deleted meanwhile", names(|phase| *phase == NodePhase::Gone)),
        ("Still to do", names(NodePhase::is_left)),
        ("Still cordoned, in maintenance", names(|phase| *phase == NodePhase::LeftInMaintenance)),
        ("Done, and cordoned by somebody else", kept_cordons.map(|node| &node.name).collect()),
        ("Not Ready, and had no need of the roll", unneeded.into_iter().map(|node| &node.name).collect()),
        ("Done, and not Ready now", maintained.map(|node| &node.name).collect()),
        ("Still owed their --after", status.owed_hooks.iter().map(|owed| &owed.node).collect()),
        ("Still marked", status.untidy.iter().map(|(node, _)| node).collect()),
    ] {
        lines.extend((!nodes.is_empty()).then(|| format!("{what}: {}", sample(&nodes, NAMED_NODES))));
    }
    if !status.is_success() && status.goal != Goal::Undo {
        lines.push("The same command carries on from here, and --undo takes back what the roll has set.".to_owned());
    }
    let has_had_command =
        |phase: &NodePhase| matches!(phase, NodePhase::Failed(Fault::Unhealthy { .. } | Fault::NotUsable { .. }));
    if matches!(status.goal, Goal::Maintain(_)) && !names(has_had_command).is_empty() {
        lines.push(
            "A node that has had the command must be repaired first. With --restart it gets the command again."
                .to_owned(),
        );
    }
    lines
}
