//! Why a roll skips a node, fails or stops. `answers::wording` has the sentences.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::obstacles::{Ailment, Obstacle, Shortfall};
use super::options::Proof;
use crate::Text;
use crate::api::taint::Taint;
use crate::ops::drain::DrainError;
use crate::ops::failure::Failure;
use crate::ops::host::Exit;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Skip {
    /// There is at least one.
    Obstacles(Vec<Obstacle>),
    Drain(Vec<DrainError>),
    /// It is empty, and these volumes are still attached.
    Volumes(Vec<Text>),
    /// After each drain, another pod has come before the command could begin.
    KeepsFilling,
}

/// What a node that has shown its proof still lacks, before it can take pods again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Lack {
    NodeObject,
    Readiness,
    /// This taint has to go.
    Tainted(Taint),
    /// Of this owner, as `NAMESPACE/NAME`.
    ReadyPod(Text),
    /// Its agents are ready, and have to stay so for this long.
    Steadiness(Duration),
}

/// Why a node has failed. It stays cordoned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    Command(Exit),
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

/// Why no more nodes start in this run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    Failure(Text),
    Unrecovered { shortfall: Shortfall, limit: Duration },
    Window,
    Interrupt,
    Api(Failure),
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
    Api(Failure),
}
