//! Where each unfinished roll stands, and how to carry on with it.

use std::time::Duration;

use taintctl_core::answers::roll_result::{NodeAnswer, RollAnswer};
use taintctl_core::api::prose::{count, list, sample, span};
use taintctl_core::api::roll_marks::TurnTimes;
use taintctl_core::api::roll_record::{Pause, RollPhase, RollResult};
use taintctl_core::api::time::Time;

use crate::render::Page;
use crate::render::page::{PLAIN, STRONG};
use crate::render::roll_json::timestamp;

/// `-o json` has them all.
const MOST_NODES: usize = 60;

pub(crate) fn rolls(page: &mut Page, rolls: &[RollAnswer], now: Time) {
    if rolls.is_empty() {
        page.paragraph((PLAIN, ""), STRONG, "No roll is under way or unfinished.");
    }
    for roll in rolls {
        page.blank();
        page.paragraph((PLAIN, ""), STRONG, headline(roll));
        details(roll, now).iter().for_each(|text| page.paragraph((PLAIN, ""), PLAIN, text));
        page.blank();
        nodes(page, &roll.nodes);
        page.blank();
        advice(roll).iter().for_each(|text| page.paragraph((PLAIN, ""), PLAIN, text));
    }
}

fn headline(roll: &RollAnswer) -> String {
    let state = match roll.result {
        RollResult::Running => "is running",
        RollResult::Paused => "is paused",
        RollResult::Done => "is done",
        RollResult::Skipped => "has skipped some nodes",
        RollResult::Failed => "has failed",
        RollResult::Interrupted | RollResult::Refused => "is not running",
        RollResult::Window => "waits for its next window",
        RollResult::Gate => "has stopped at a gate",
    };
    let nodes = roll.selection.clone().unwrap_or_else(|| count(roll.nodes.len(), "node"));
    let lead = if roll.result == RollResult::Paused { ". Its last run has ended" } else { "" };
    let why = roll.message.as_ref().map(|message| format!("{lead}: {message}")).unwrap_or_default();
    format!("The roll of {nodes} {state}{why}.")
}

fn details(roll: &RollAnswer, now: Time) -> Vec<String> {
    let ago = |time: Time| format!("{} ({} ago)", timestamp(time), span(now.since(time)));
    let by = roll.run_by.as_ref().map(|holder| format!(" by {holder}")).unwrap_or_default();
    let mut lines = Vec::from_iter(match roll.is_alive {
        true => roll.began.map(|began| format!("It is run{by}, since {}.", ago(began))),
        false => roll.updated.map(|updated| format!("It was last run{by}, until {}.", ago(updated))),
    });
    let counts = RollPhase::ALL.map(|phase| (phase, roll.nodes.iter().filter(|node| node.phase == phase).count()));
    let counts =
        list(counts.iter().filter(|(_, nodes)| *nodes > 0).map(|(phase, nodes)| format!("{nodes} {}", phase.name())));
    let left = roll
        .seconds_left
        .filter(|&seconds| seconds > 0)
        .map(|seconds| format!("; about {} of work is left", span(Duration::from_secs(seconds))));
    lines.push(format!("Nodes: {counts}{}.", left.unwrap_or_default()));
    lines.extend(roll.waiting_for.iter().map(|why| format!("Waiting: {}.", why.message)));
    lines.extend(
        (!roll.is_alive && !roll.owed_hooks.is_empty())
            .then(|| format!("Still owed their --after: {}.", sample(&roll.owed_hooks, 5))),
    );
    lines
}

fn nodes(page: &mut Page, nodes: &[NodeAnswer]) {
    let took = |times: &TurnTimes| {
        times.started.zip(times.done).map(|(start, done)| span(done.since(start))).unwrap_or_default()
    };
    let row = |node: &&NodeAnswer| {
        let note = node.why.as_ref().map(|why| why.message.clone()).unwrap_or_default();
        [node.node.to_string(), node.phase.name().to_owned(), took(&node.times), took(&node.forecast), note]
    };
    let mut shown = Vec::from_iter(nodes);
    if shown.len() > MOST_NODES {
        shown.sort_by_key(|node| {
            node.why.is_none() && matches!(node.phase, RollPhase::Waiting | RollPhase::Done | RollPhase::NotNeeded)
        });
        shown.truncate(MOST_NODES);
    }
    page.table(2, Some(["NODE", "PHASE", "TOOK", "FORECAST", ""]), &Vec::from_iter(shown.iter().map(row)));
    if let more @ 1.. = nodes.len() - shown.len() {
        page.indented(2, format_args!("and {more} more, which -o json lists"));
    }
}

fn advice(roll: &RollAnswer) -> Vec<String> {
    let nodes = roll.selection.as_deref().unwrap_or("NODES");
    let mut lines = Vec::new();
    if roll.pauses.iter().any(Pause::is_for_failure) {
        lines.push(format!("Once you have looked: taintctl roll {nodes} --resume --reason failed"));
    } else if !roll.pauses.is_empty() {
        lines.push(format!("To lift a pause of your own: taintctl roll {nodes} --resume"));
    } else if roll.is_alive {
        lines.push(format!("To start no further node: taintctl roll {nodes} --pause"));
    }
    if !roll.is_alive {
        let flags = if roll.command_flags.is_empty() {
            String::new()
        } else {
            format!(", with its {}", list(&roll.command_flags))
        };
        lines.push(format!("To carry on, run the same command again{flags}."));
        let after = if roll.owed_hooks.is_empty() { "" } else { " --after COMMAND" };
        lines.push(format!("To give it up: taintctl roll {nodes} --undo{after}"));
    }
    lines
}
