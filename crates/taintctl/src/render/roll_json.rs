//! `roll -o json` and `roll --status -o json`. Their fields are a contract.

use std::io::{self, Write};

use serde_json::{Value, json};
use taintctl_core::answers::roll_result::{NodeAnswer, RollAnswer};
use taintctl_core::api::caveats::Caveats;
use taintctl_core::api::roll_marks::TurnTimes;
use taintctl_core::api::time::Time;

use super::json::{answer, with};

pub(crate) fn result(out: &mut dyn Write, roll: &RollAnswer) -> io::Result<()> {
    answer(out, fields(roll), &Caveats::default())
}

pub(crate) fn status(out: &mut dyn Write, rolls: &[RollAnswer]) -> io::Result<()> {
    answer(out, json!({"rolls": Vec::from_iter(rolls.iter().map(fields))}), &Caveats::default())
}

pub(super) fn timestamp(time: Time) -> String {
    format!("{:.0}", jiff::Timestamp::from_millisecond(time.millis()).unwrap_or(jiff::Timestamp::MAX))
}

fn fields(roll: &RollAnswer) -> Value {
    let pauses = roll.pauses.iter().map(|it| json!({"by": it.by, "reason": it.reason, "at": it.at.map(timestamp)}));
    json!({
        "id": roll.id,
        "result": roll.result,
        "message": roll.message,
        "selection": roll.selection,
        "runBy": roll.run_by,
        "alive": roll.is_alive,
        "beganAt": roll.began.map(timestamp),
        "updatedAt": roll.updated.map(timestamp),
        "waitingFor": roll.waiting_for,
        "secondsLeft": roll.seconds_left,
        "pauses": Vec::from_iter(pauses),
        "afterOwed": roll.owed_hooks,
        "nodes": Vec::from_iter(roll.nodes.iter().map(node)),
    })
}

fn node(NodeAnswer { node, phase, why, times: real, forecast }: &NodeAnswer) -> Value {
    let (reason, message) = why.as_ref().map(|why| (&why.reason, &why.message)).unzip();
    let forecast = (*forecast != TurnTimes::default()).then(|| times(forecast));
    with(json!({"node": node, "phase": phase, "reason": reason, "message": message, "forecast": forecast}), times(real))
}

fn times(TurnTimes { started, emptied, done }: &TurnTimes) -> Value {
    json!({"startedAt": started.map(timestamp), "emptyAt": emptied.map(timestamp), "doneAt": done.map(timestamp)})
}
