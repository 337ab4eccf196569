//! What a roll keeps in the annotations of its Lease, as JSON. These are stored formats.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::time::Time;
use crate::Text;

pub const PAUSES: &str = "taintctl.dev/pauses";
pub const HOOKS: &str = "taintctl.dev/hooks";
pub const SUMMARY: &str = "taintctl.dev/summary";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RollRecord {
    pub pauses: Vec<Pause>,
    pub hooks: Vec<OwedHook>,
    /// `None` if an older release runs the roll.
    pub summary: Option<Summary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub by: Text,
    #[serde(default)]
    pub reason: String,
    #[serde(default)]
    pub at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hook {
    Before,
    After,
}

/// A node whose `--after` has yet to succeed. It is not in the node's mark, which goes if the node is deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwedHook {
    pub node: Text,
    /// That of the `--after` command.
    pub fingerprint: Text,
    pub running: Option<RunningHook>,
}

/// It may be running, even if the `process` that began it is dead. It is killed at its `deadline`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningHook {
    pub hook: Hook,
    pub process: Text,
    pub deadline: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RollResult {
    Running,
    Paused,
    Done,
    Skipped,
    Failed,
    Interrupted,
    Window,
    Gate,
    Refused,
}

/// A node's phase as users see it, in JSON and in `$RESULT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RollPhase {
    Waiting,
    Draining,
    Maintaining,
    Returning,
    Done,
    NotNeeded,
    Skipped,
    Failed,
}

/// A word for programs, and a sentence for people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Why {
    pub reason: Text,
    pub message: String,
}

/// What the last run has said of itself. It is only shown, and no run goes by it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub result: RollResult,
    /// Why the run has stopped.
    pub message: Option<String>,
    /// The arguments that select its nodes.
    pub selection: String,
    /// That of `--scheduled`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Text>,
    pub run_by: Text,
    pub began: Time,
    pub updated: Time,
    pub waiting_for: Option<Why>,
    pub seconds_left: Option<u64>,
    /// The fingerprint of each flag's command.
    pub commands: BTreeMap<Text, Text>,
    /// Those of which there is more to say than their marks do.
    pub nodes: Vec<NodeNote>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeNote {
    pub node: Text,
    pub phase: RollPhase,
    #[serde(flatten)]
    pub why: Why,
}

impl Pause {
    const FAILURE: (&str, &str) = ("taintctl", "failed");

    /// That which a scheduled roll sets when it fails, so that it waits for somebody to look.
    pub(crate) fn for_failure(at: Time) -> Self {
        Self { by: Self::FAILURE.0.into(), reason: Self::FAILURE.1.to_owned(), at: Some(at) }
    }

    pub fn is_for_failure(&self) -> bool {
        (self.by.as_str(), self.reason.as_str()) == Self::FAILURE
    }
}

impl Hook {
    pub fn name(self) -> &'static str {
        match self {
            Self::Before => "before",
            Self::After => "after",
        }
    }
}

impl RollResult {
    pub const ALL: [Self; 9] = [
        Self::Running,
        Self::Paused,
        Self::Done,
        Self::Skipped,
        Self::Failed,
        Self::Interrupted,
        Self::Window,
        Self::Gate,
        Self::Refused,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Done => "done",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::Window => "window",
            Self::Gate => "gate",
            Self::Refused => "refused",
        }
    }
}

impl RollPhase {
    pub const ALL: [Self; 8] = [
        Self::Waiting,
        Self::Draining,
        Self::Maintaining,
        Self::Returning,
        Self::Done,
        Self::NotNeeded,
        Self::Skipped,
        Self::Failed,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Draining => "draining",
            Self::Maintaining => "maintaining",
            Self::Returning => "returning",
            Self::Done => "done",
            Self::NotNeeded => "not-needed",
            Self::Skipped => "skipped",
            Self::Failed => "failed",
        }
    }
}

impl Why {
    pub fn new(reason: &str, message: impl ToString) -> Self {
        Self { reason: reason.into(), message: message.to_string() }
    }
}
