//! A roll's events, for its log. Where it stands is in its status, and is never rebuilt from these.

use std::time::Duration;

use super::obstacles::Hold;
use super::reasons::{Fault, HookFailure, Refused, Skip, Stop};
use super::status::RollStatus;
use crate::Text;
use crate::api::roll_record::Hook;
use crate::ops::drain::Report;
use crate::ops::failure::Failure;
use crate::ops::host::Exit;
use crate::ops::keys::PodKey;

#[derive(Debug)]
pub enum RollReport {
    Drain(Report),
    /// Another process holds a Lease, and is watched this long for a sign of life.
    Doubting {
        holder: Text,
        wait: Duration,
    },
    /// The Lease's renew deadline has passed. Nothing is written or run until it is renewed.
    NotRenewed(Failure),
    /// With the status before any node has started.
    Began(Box<RollStatus>),
    Started(Text),
    /// These pods get this long to end by themselves.
    AwaitingJobs {
        node: Text,
        pods: Vec<PodKey>,
        limit: Duration,
    },
    RunningHook {
        hook: Hook,
        node: Text,
    },
    HookFailed {
        hook: Hook,
        node: Text,
        failure: HookFailure,
    },
    Emptied(Text),
    /// An earlier run has begun its command.
    Resumed(Text),
    Running {
        node: Text,
        is_repeat: bool,
    },
    /// The command has ended as a reboot can make it, so the proof decides.
    CutOff {
        node: Text,
        exit: Exit,
    },
    /// From here on a successor goes by its own name.
    Back {
        node: Text,
        successor: Option<Text>,
    },
    /// With the number of nodes that are done, this one included.
    Done {
        node: Text,
        done: usize,
    },
    /// It is in service, and waits again.
    PutBack {
        node: Text,
        why: Option<Skip>,
    },
    Skipped {
        node: Text,
        why: Skip,
    },
    Failed {
        node: Text,
        why: Fault,
    },
    Gone(Text),
    NotNeeded(Text),
    /// What keeps further nodes from starting has changed.
    Held(Option<Hold>),
    Stopping(Stop),
    Undone(Text),
    NotTidied {
        node: Text,
        failure: Failure,
    },
    /// The last report, unless it is `Refused`.
    Ended(Box<RollStatus>),
    Refused(Refused),
}
