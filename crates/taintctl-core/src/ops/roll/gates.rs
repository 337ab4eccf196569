//! Holds a roll until all its gates are open.

use std::cell::RefCell;
use std::time::Duration;

use super::context::RollContext;
use super::obstacles::ClosedGate;
use super::reasons::Stop;
use crate::Text;
use crate::ops::host::GateAnswer;
use crate::ops::runtime::or;

/// Between two rounds of questions: a tenth of the time that the gates have held, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// Returns whether they have opened, and otherwise stops the roll. `on_closed` is told of each refusal.
pub(super) async fn pass_gates(cx: &RollContext, node: &Text, on_closed: impl Fn(&ClosedGate)) -> bool {
    let runtime = cx.runtime();
    let Some(first) = cx.options.steering.gates.first() else { return true };
    let _turn = runtime.wait_for(|| cx.at_gates.try_lock()).await;
    let _shown = ShownGate(cx);
    let (began, limit) = (runtime.now(), cx.options.steering.gate_timeout);
    let last_word = RefCell::new(ClosedGate { name: first.clone(), why: "has not answered".to_owned() });
    let opened = async {
        while let Some(closed) = first_closed(cx, node).await {
            on_closed(&closed);
            cx.closed_gate.replace(Some(closed.clone()));
            cx.set_hold(None);
            last_word.replace(closed);
            runtime.sleep((runtime.now().since(began) / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
        true
    };
    // A gate may well be closed for as long as one of the roll's own nodes is out, so that time does not count.
    let mut counted_from = Some(began);
    let timed_out = runtime.wait_for(|| {
        counted_from = cx.past_gates.is_idle().then(|| counted_from.unwrap_or(runtime.now()));
        runtime.has_reached(counted_from? + limit).then_some(false)
    });
    let is_open = or(opened, timed_out).await;
    if !is_open {
        cx.stop(Stop::Gate { gate: last_word.take(), limit });
    }
    is_open
}

async fn first_closed(cx: &RollContext, node: &Text) -> Option<ClosedGate> {
    for (index, name) in cx.options.steering.gates.iter().enumerate() {
        if let GateAnswer::Closed(why) = cx.client.ask_gate(index, node.clone()).await {
            return Some(ClosedGate { name: name.clone(), why });
        }
    }
    None
}

/// No gate is shown as closed once the wait is over, or has been cancelled.
struct ShownGate<'a>(&'a RollContext);

impl Drop for ShownGate<'_> {
    fn drop(&mut self) {
        if self.0.closed_gate.take().is_some() {
            self.0.set_hold(None);
        }
    }
}
