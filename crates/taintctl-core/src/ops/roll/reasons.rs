//! Why a roll skips a node, fails or stops. `answers::wording` has the sentences.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::obstacles::{Ailment, ClosedGate, Obstacle, Shortfall};
use super::options::Proof;
use crate::Text;
use crate::api::roll_record::{Hook, Pause};
use crate::api::taint::Taint;
use crate::ops::drain::DrainError;
use crate::ops::failure::Failure;
use crate::ops::host::{Exit, Question};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Skip {
    /// There is at least one.
    Obstacles(Vec<Obstacle>),
    Drain(Vec<DrainError>),
    /// It is empty, and these volumes are still attached.
    Volumes(Vec<Text>),
    /// After each drain, another pod has come before the command could begin.
    KeepsFilling,
    /// A question has got neither yes nor no. `None` if it was not asked.
    NeedUnknown(Option<(Question, Exit)>),
}

/// What a node that has shown its proof still lacks, before it can take pods again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Lack {
    NodeObject,
    Readiness,
    /// This taint has to go.
    Tainted(Taint),
    Devices {
        driver: Text,
        published: u32,
        before: u32,
    },
    /// This condition has to be no longer True.
    Condition(Text),
    /// Of this owner, as `NAMESPACE/NAME`.
    ReadyPod(Text),
    /// Its agents are ready, and have to stay so for this long.
    Steadiness(Duration),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum HookFailure {
    Exited(Exit),
    NotRun(Failure),
    /// An earlier run's hook for the node is not known to be over.
    EarlierMayRun,
}

/// Why a node has failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    Command(Exit),
    /// Its pod has done nothing to it, for this cause.
    NotBegun(Text),
    /// It has been rebooted, and asks for that again. With how the question has ended, if it has got no answer.
    StillNeeded(Option<Exit>),
    /// The node has not been cordoned in this turn.
    Before(HookFailure),
    NoProof {
        proof: Proof,
        limit: Duration,
        exit: Exit,
    },
    /// Its kubelet has not reported since the command.
    Silent(Duration),
    /// The command of an earlier run is not known to be over.
    CommandMayRun {
        is_known_to_run: bool,
    },
    /// It cannot be done, and cannot go back into service, since its command has begun before.
    CannotRepeat(Box<Skip>),
    /// It is empty, and the replacements of its pods have not got ready.
    Replacements(Vec<DrainError>),
    NotUsable {
        limit: Duration,
        lacks: Vec<Lack>,
    },
    Unhealthy {
        ailment: Ailment,
        limit: Duration,
    },
    Api(Failure),
}

impl Fault {
    /// Any other node stays cordoned.
    pub fn leaves_in_service(&self) -> bool {
        matches!(self, Self::Before(_) | Self::NotBegun(_) | Self::StillNeeded(_))
    }
}

/// Why no more nodes start in this run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    Failure(Text),
    Unrecovered {
        shortfall: Shortfall,
        limit: Duration,
    },
    Window,
    Interrupt,
    Api(Failure),
    Gate {
        gate: ClosedGate,
        limit: Duration,
    },
    Hook {
        hook: Hook,
        node: Text,
        failure: HookFailure,
    },
    /// With the holder of kured's lock.
    Kured {
        holder: Text,
        limit: Duration,
    },
    /// The turn of this node has come, on which the roll itself runs.
    Handover(Text),
    /// The run is only there to see to what an earlier one has left open.
    Refused,
}

impl Stop {
    /// Whether the nodes whose commands have not begun are also to be put back.
    pub(super) fn halts(&self) -> bool {
        matches!(self, Self::Failure(_) | Self::Unrecovered { .. } | Self::Interrupt | Self::Api(_))
    }

    /// Of two causes, the roll names the graver.
    pub(super) fn gravity(&self) -> u8 {
        match self {
            Self::Window => 0,
            Self::Gate { .. } | Self::Kured { .. } | Self::Handover(_) | Self::Refused => 1,
            Self::Hook { .. } => 2,
            Self::Failure(_) | Self::Unrecovered { .. } | Self::Api(_) => 3,
            Self::Interrupt => 4,
        }
    }
}

/// Why a roll does not run, or ends without tidying up.
#[derive(Clone, Debug)]
pub enum Refused {
    /// With the holder of the other roll's Lease.
    Busy(Text),
    /// Another roll has marked this node meanwhile.
    Raced(Text),
    TakenOver(Option<Text>),
    Lease(Failure),
    UnknownNode(Text),
    /// Another roll, over some of the same nodes, has these pauses.
    OtherIsPaused(Vec<Pause>),
    /// An earlier run owes these nodes its `--after`, and this one has none, or is another roll with another command.
    HooksOwed(Vec<Text>),
    /// This node has been rebooted by an earlier run, and still asks for that.
    StillNeeded(Text),
    Api(Failure),
}
