//! What an operation can ask of a cluster.

use std::time::Duration;

use super::keys::{LeaseKey, ObjectKey, PodKey};
use super::node_patch::NodePatch;
use crate::Text;
use crate::api::roll_record::{OwedHook, Pause, RollRecord, Summary};
use crate::api::surge_marks::{Bounds, DeletionCost, RaisedBounds, SurgeMark};
use crate::api::time::Time;
use crate::api::{Kind, Maintenance, Object};

/// Some objects of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub kind: Kind,
    pub scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    All,
    Namespace(Text),
    Named {
        namespace: Text,
        name: Text,
    },
    /// For pods and ResourceSlices.
    OnNode(Text),
    /// Those that have this label, whatever its value.
    Labelled(&'static str),
}

impl Query {
    pub fn all(kind: Kind) -> Self {
        Self { kind, scope: Scope::All }
    }

    pub(crate) fn labelled(kind: Kind, key: &'static str) -> Self {
        Self { kind, scope: Scope::Labelled(key) }
    }

    pub(crate) fn pods_on(node: &str) -> Self {
        Self { kind: Kind::Pod, scope: Scope::OnNode(node.into()) }
    }

    pub(crate) fn in_namespace(kind: Kind, namespace: &str) -> Self {
        Self { kind, scope: Scope::Namespace(namespace.into()) }
    }

    pub(crate) fn only(key: ObjectKey) -> Self {
        Self { kind: key.kind, scope: Scope::Named { namespace: key.namespace, name: key.name } }
    }
}

/// How far a drain has got, as the node's conditions say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrainState {
    InProgress,
    Drained,
    /// It failed, was interrupted, or was asked to leave some pods.
    Ended,
}

/// A write with a `version` fails with a conflict if the object has changed since.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Get(ObjectKey),
    List(Query),
    /// Through the eviction API, which asks the budgets.
    Evict {
        pod: PodKey,
        grace_seconds: Option<u32>,
    },
    Delete {
        pod: PodKey,
        grace_seconds: Option<u32>,
    },
    SetDeletionCost {
        pod: PodKey,
        cost: DeletionCost,
    },
    PatchNode(Box<NodePatch>),
    /// `None` removes the conditions.
    SetDrainState {
        node: Text,
        state: Option<DrainState>,
    },
    /// `Maintenance::None` removes the conditions.
    SetMaintenance {
        node: Text,
        state: Maintenance,
    },
    Scale {
        deployment: ObjectKey,
        version: Text,
        replicas: u32,
        mark: SurgeMark,
    },
    SetBounds {
        autoscaler: ObjectKey,
        version: Text,
        bounds: Bounds,
        mark: RaisedBounds,
    },
    /// Also gives up the ownership of the fields that the surge wrote, on which their owner's next apply would conflict.
    RemoveSurgeMark {
        object: ObjectKey,
        version: Text,
    },
    GetLease(LeaseKey),
    PutLease(Box<LeaseWrite>),
    /// Leaves the Lease's holder and renewal alone. Without a version, it creates the Lease.
    SetPauses {
        key: LeaseKey,
        version: Option<Text>,
        pauses: Vec<Pause>,
    },
    DeleteLease {
        key: LeaseKey,
        version: Text,
    },
}

impl Request {
    pub(super) fn is_write(&self) -> bool {
        !matches!(self, Self::Get(_) | Self::List(_) | Self::GetLease(_))
    }
}

#[derive(Debug)]
pub enum Reply {
    Done,
    /// For a `Get`. `None` only in a simulation, where the object may exist although the input lacks it.
    Object(Option<Box<Object>>),
    Objects(Vec<Object>),
    Patched(PatchedNode),
    Lease(Option<StoredLease>),
}

#[derive(Debug)]
pub struct PatchedNode {
    pub version: Text,
    /// The whole node as the server has answered, for a command that prints it.
    pub json: Option<String>,
}

/// What changes in a Lease when it is renewed or taken over.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LeaseRecord {
    /// Empty once it has been handed back.
    pub holder: Text,
    /// Changes with every renewal. It is never read as a time.
    pub renewal: Text,
    pub duration: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub struct StoredLease {
    pub record: LeaseRecord,
    pub transitions: Option<u32>,
    pub version: Text,
    /// By its holder's clock, so no takeover goes by it.
    pub renewed_at: Option<Time>,
    pub roll: Box<RollRecord>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LeaseWrite {
    pub key: LeaseKey,
    /// `None` creates the Lease.
    pub version: Option<Text>,
    pub holder: Text,
    pub duration: Duration,
    /// The new count, if the Lease changes hands.
    pub transitions: Option<u32>,
    pub notes: LeaseNotes,
}

/// What a roll writes to its Lease's annotations. `None` leaves one as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LeaseNotes {
    pub hooks: Option<Vec<OwedHook>>,
    pub summary: Option<Box<Summary>>,
    pub pauses: Option<Vec<Pause>>,
}
