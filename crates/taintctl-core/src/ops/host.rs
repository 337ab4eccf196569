//! What an operation asks of the process around it, which has the whole cluster and can run programs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::moves::{MoveQuestion, NextMove};
use super::roll::{Decision, RollState};
use crate::Text;
use crate::api::roll_record::{Hook, RollPhase};

#[derive(Debug)]
pub enum HostCall {
    /// Is the operation's change to these nodes still safe?
    Confirm { nodes: Vec<Text> },
    /// Which nodes may a roll start now?
    Choose(Box<RollState>),
    /// Which of a node's pods is to move next?
    NextMove(MoveQuestion),
    /// Runs the user's command for this node.
    RunCommand { node: Text },
    /// With the node's `$RESULT`, which only `--after` has.
    RunHook { hook: Hook, node: Text, result: Option<RollPhase> },
    /// What has become of the command, or the hook, that an earlier process has begun for this node?
    FindCommand { process: Text, node: Text, hook: Option<Hook> },
    /// Runs the command that tells whether the node needs the roll.
    AskNeed { node: Text },
    /// Is the gate at this position in the options open for the node?
    AskGate { gate: usize, node: Text },
}

#[derive(Debug)]
pub enum HostAnswer {
    Confirmed(Confirmation),
    Chosen(Box<Decision>),
    NextMove(NextMove),
    Exited(Exit),
    Found(CommandNews),
    Gate(GateAnswer),
}

#[derive(Debug)]
pub enum Confirmation {
    Safe,
    /// With the plan's hazards, in short.
    Unsafe(String),
}

#[derive(Debug, PartialEq)]
pub enum GateAnswer {
    Open,
    /// With why, which reads on from the gate's name.
    Closed(String),
}

/// How a command has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    /// By a signal that taintctl did not send.
    Killed,
    TimedOut(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandNews {
    Running,
    /// A command that never began, or whose end nobody saw, counts as killed.
    Ended(Exit),
    /// It was begun on another machine.
    Unknown,
}
