//! Taints.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::api::names::{BadName, check_key, check_value};
use crate::api::time::Time;

pub(crate) const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub(crate) const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
pub(crate) const MEMORY_PRESSURE: &str = "node.kubernetes.io/memory-pressure";
pub(crate) const DISK_PRESSURE: &str = "node.kubernetes.io/disk-pressure";
pub(crate) const PID_PRESSURE: &str = "node.kubernetes.io/pid-pressure";
pub(crate) const NETWORK_UNAVAILABLE: &str = "node.kubernetes.io/network-unavailable";
pub(crate) const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
pub(crate) const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
pub(crate) const MASTER: &str = "node-role.kubernetes.io/master";

/// What `drain --evict-daemonsets` sets, and `uncordon` removes.
pub const DRAINED: &str = "taintctl.dev/drained";

/// The keys of a node that is down. Kubernetes swaps one for the other as it learns more.
pub(crate) const NODE_DOWN: [&str; 2] = [NOT_READY, UNREACHABLE];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Effect {
    PreferNoSchedule,
    NoSchedule,
    NoExecute,
}

impl Effect {
    pub fn named(name: &str) -> Option<Self> {
        [Self::NoSchedule, Self::NoExecute, Self::PreferNoSchedule].into_iter().find(|effect| effect.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoSchedule => "NoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }

    /// Whether new pods that do not tolerate it are kept off the node.
    pub fn repels(self) -> bool {
        self != Self::PreferNoSchedule
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What tolerations are matched against.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Effect,
}

/// A taint as a node carries it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeTaint {
    pub taint: Taint,
    pub added: Option<Time>,
}

impl From<Taint> for NodeTaint {
    fn from(taint: Taint) -> Self {
        Self { taint, added: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadTaint {
    #[error(transparent)]
    Name(#[from] BadName),
    #[error("effect {0:?} must be NoSchedule, PreferNoSchedule or NoExecute")]
    Effect(String),
}

impl Taint {
    pub fn valueless(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), value: Text::default(), effect }
    }

    pub fn drained() -> Self {
        Self::valueless(DRAINED, Effect::NoExecute)
    }

    /// A taint that the API server would accept.
    pub fn validated(key: &str, value: &str, effect: &str) -> Result<Self, BadTaint> {
        let effect = Effect::named(effect).ok_or_else(|| BadTaint::Effect(effect.to_owned()))?;
        check_key(key)?;
        check_value(value)?;
        Ok(Self { key: key.into(), value: value.into(), effect })
    }

    /// A node has at most one taint for each key and effect, whatever the values.
    pub fn clashes_with(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }

    pub(crate) fn is_node_down(&self) -> bool {
        NODE_DOWN.contains(&self.key.as_str())
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value.as_str() {
            "" => write!(f, "{}:{}", self.key, self.effect),
            value => write!(f, "{}={value}:{}", self.key, self.effect),
        }
    }
}
