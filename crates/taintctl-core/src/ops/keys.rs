//! How an operation names an object.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::api::intern::Shared;
use crate::api::{Kind, Meta, Pod, Uid};
use crate::state::{Cluster, PodId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectKey {
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: Text,
    pub name: Text,
}

impl ObjectKey {
    pub(crate) fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn of(kind: Kind, meta: &Meta) -> Self {
        Self::new(kind, &meta.namespace, &meta.name)
    }

    pub(crate) fn node(name: &str) -> Self {
        Self::new(Kind::Node, "", name)
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// One pod, and never a later one of its name. Pods sort by name, so that the output does too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PodKey {
    pub namespace: Shared<Text>,
    pub name: Text,
    pub uid: Option<Uid>,
}

impl PodKey {
    pub(crate) fn of(pod: &Pod) -> Self {
        Self { namespace: pod.meta.namespace.clone(), name: pod.meta.name.as_ref().into(), uid: pod.uid.clone() }
    }
}

impl fmt::Display for PodKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LeaseKey {
    pub namespace: Text,
    pub name: Text,
}

impl PodKey {
    /// The pod's id, whether or not it has been removed.
    pub(crate) fn find_in(&self, cluster: &Cluster) -> Option<PodId> {
        match self.uid {
            Some(Uid::Simulated(index)) => Some(PodId::at(index as usize)),
            _ => cluster.find_pod(&self.namespace, &self.name),
        }
    }
}
