//! Why a roll skips a node, fails or stops. `answers::wording` has the sentences.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::obstacles::Obstacle;
use super::options::Proof;
use crate::Text;
use crate::api::taint::Taint;
use crate::ops::drain::DrainError;
use crate::ops::failure::Failure;
use crate::ops::host::Exit;
use crate::ops::keys::PodKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Skip {
    Obstacle(Obstacle),
    Drain(Vec<DrainError>),
    /// It is empty, and these volumes are still attached.
    Volumes(Vec<Text>),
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
}

/// Why a node has failed. It stays cordoned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    Command(Exit),
    NoProof { proof: Proof, limit: Duration, exit: Exit },
    NotUsable { limit: Duration, lacks: Vec<Lack> },
    PodNotReady { pod: PodKey, limit: Duration },
    Api(Failure),
}

/// Why no more nodes start in this run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    Failure(Text),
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
