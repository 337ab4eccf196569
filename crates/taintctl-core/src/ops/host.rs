//! What an operation asks of the process around it, which has the whole cluster and can run programs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::moves::{MoveQuestion, NextMove};
use super::roll::{Decision, RollState};
use crate::Text;
use crate::api::host_work::WorkStep;
use crate::api::roll_record::{Hook, RollPhase};

#[derive(Debug)]
pub enum HostCall {
    /// Is the operation's change to these nodes still safe?
    Confirm {
        nodes: Vec<Text>,
    },
    /// Which nodes may a roll start now?
    Choose(Box<RollState>),
    /// Which of a node's pods is to move next?
    NextMove(MoveQuestion),
    /// Runs the user's command for this node.
    RunCommand {
        node: Text,
    },
    /// With the node's `$RESULT`, which only `--after` has.
    RunHook {
        hook: Hook,
        node: Text,
        result: Option<RollPhase>,
    },
    /// What has become of the command, or the hook, that an earlier process has begun for this node?
    FindCommand {
        process: Text,
        node: Text,
        hook: Option<Hook>,
    },
    RunOnHost(HostTask),
    /// What has become of the step that an earlier process may have begun? One that has not begun yet never will.
    FindOnHost(HostTask),
    /// Deletes the pods of a step whose end is on record.
    ForgetOnHost(HostTask),
    /// Runs the command that tells whether the node needs the roll.
    AskNeed {
        question: Question,
        node: Text,
    },
    /// Is the gate at this position in the options open for the node?
    AskGate {
        gate: usize,
        node: Text,
    },
}

/// Whether a node needs the roll.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    OnlyIf,
    OnlyIfOnHost,
    RebootRequired,
    /// Only whether a pod can run a command on the node.
    HostTrial,
}

/// One step of a node's work that runs through a pod.
#[derive(Clone, Debug)]
pub struct HostTask {
    pub namespace: Text,
    pub process: Text,
    pub node: Text,
    pub step: WorkStep,
}

#[derive(Debug)]
pub enum HostAnswer {
    Confirmed(Confirmation),
    Chosen(Box<Decision>),
    NextMove(NextMove),
    Exited(Exit),
    Found(CommandNews),
    Gate(GateAnswer),
    Forgotten,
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    /// By a signal that taintctl did not send.
    Killed,
    TimedOut(Duration),
    /// Its pod has done nothing to the node, for this cause.
    NotBegun(Text),
    /// It was cut off, and `--reboot` was yet to follow.
    Unfinished,
    /// It has succeeded, and the reboot has not begun, for this cause.
    NotRebooted(Text),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommandNews {
    Running,
    /// A command that never began, or whose end nobody saw, counts as killed.
    Ended(Exit),
    /// It was begun on another machine.
    Unknown,
}
