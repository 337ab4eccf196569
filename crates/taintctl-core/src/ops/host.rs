//! What an operation asks of the process around it, which has the whole cluster and can run programs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::moves::{MoveQuestion, NextMove};
use super::roll::{Decision, RollState};
use crate::Text;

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
    /// What has become of the command that an earlier process has begun for this node?
    FindCommand { process: Text, node: Text },
}

#[derive(Debug)]
pub enum HostAnswer {
    Confirmed(Confirmation),
    Chosen(Box<Decision>),
    NextMove(NextMove),
    Exited(Exit),
    Found(CommandNews),
}

#[derive(Debug)]
pub enum Confirmation {
    Safe,
    /// With the plan's hazards, in short.
    Unsafe(String),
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
