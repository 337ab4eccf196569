use std::fmt;

use serde::{Deserialize, Serialize};

use super::Meta;
use crate::Text;
use crate::api::labels::{Labels, Selector};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Amount {
    Pods(u32),
    Percent(u32),
}

impl Amount {
    /// A percentage is rounded up.
    pub fn of(self, scale: u32) -> u32 {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => {
                (u64::from(scale) * u64::from(percent)).div_ceil(100).try_into().unwrap_or(u32::MAX)
            }
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pods(pods) => write!(f, "{pods}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum BudgetRule {
    MinAvailable(Amount),
    MaxUnavailable(Amount),
    /// Neither field is set. Kubernetes then allows no eviction.
    Unset,
}

impl fmt::Display for BudgetRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MinAvailable(amount) => write!(f, "minAvailable: {amount}"),
            Self::MaxUnavailable(amount) => write!(f, "maxUnavailable: {amount}"),
            Self::Unset => f.write_str("neither minAvailable nor maxUnavailable"),
        }
    }
}

/// What the disruption controller works out for a budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BudgetStatus {
    pub expected: u32,
    pub desired: u32,
    pub healthy: u32,
    /// The controller cannot tell the scale of the pods' owners, and allows nothing.
    pub sync_failed: bool,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug)]
pub struct Budget {
    pub meta: Meta,
    /// `None` selects no pod.
    pub selector: Option<Selector>,
    pub rule: BudgetRule,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub always_allows_unready: bool,
    /// The operator that its annotation `taintctl.dev/lifted-by` names.
    pub lifted_by: Option<Text>,
    /// Its annotation `ownedBy`.
    pub owned_by: Option<Text>,
    /// The stored status, if it is for the present spec.
    pub status: Option<BudgetStatus>,
}

impl Budget {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}
