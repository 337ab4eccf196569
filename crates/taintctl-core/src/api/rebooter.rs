//! Other programs that drain and reboot nodes.

use super::time::Time;
use crate::Text;

#[derive(Clone, Debug, PartialEq)]
pub enum Rebooter {
    Kured(Vec<KuredLock>),
    SystemUpgradeController,
}

/// One entry of the lock that kured keeps on its DaemonSet.
#[derive(Clone, Debug, PartialEq)]
pub struct KuredLock {
    /// A node's name, or any word if a person has taken the lock.
    pub holder: Text,
    pub expires: Option<Time>,
}

impl Rebooter {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Kured(_) => "kured",
            Self::SystemUpgradeController => "system-upgrade-controller",
        }
    }

    pub(crate) fn lock_holder(&self, now: Time) -> Option<&Text> {
        let Self::Kured(locks) = self else { return None };
        locks.iter().find(|lock| lock.expires.is_none_or(|end| now < end)).map(|lock| &lock.holder)
    }
}
