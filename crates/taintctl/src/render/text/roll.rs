//! When each node of a roll is done.

use std::time::Duration;

use taintctl_core::answers::plan::NodeStep;
use taintctl_core::api::prose::span;

use crate::render::Page;
use crate::render::page::STRONG;

const STEPS: usize = 20;
const BAR: usize = 30;

pub(super) fn steps(page: &mut Page, steps: &[NodeStep]) {
    let Some(end) = steps.iter().map(|step| step.done).max() else { return };
    let column = |time: Duration| (time.as_millis() * BAR as u128 / end.as_millis().max(1)) as usize;
    let has_bars = steps.iter().all(|step| step.node.len() + BAR + 32 <= page.width);
    let has_windows = steps.iter().any(|step| step.window > 1);
    let row = |step: &NodeStep| {
        let (start, empty, done) = (column(step.start), column(step.empty), column(step.done));
        let bar = " ".repeat(start) + &"-".repeat(empty - start) + &"#".repeat((done - empty).max(1));
        [
            step.node.to_string(),
            span(step.start),
            span(step.empty),
            span(step.done),
            match (has_bars, has_windows) {
                (_, true) => format!("window {}", step.window),
                (true, false) => bar,
                (false, false) => String::new(),
            },
        ]
    };
    page.heading(STRONG, "Nodes");
    page.some(steps, STEPS, |page, shown| {
        page.table(2, Some(["NODE", "START", "EMPTY", "DONE", ""]), &Vec::from_iter(shown.iter().map(row)));
    });
}
