//! The work that a roll does on a node through pods, as its mark keeps it. This is a stored format.

use std::fmt;

use crate::Text;

/// The label of the pods that belong to a roll: `host`, `roll` or `forecast`.
pub const ROLE: &str = "taintctl.dev/role";
/// The label that names a scheduled roll, on its Jobs and their pods.
pub const SCHEDULED: &str = "taintctl.dev/scheduled";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostWork {
    /// That of the pods.
    pub namespace: Text,
    /// Each begins once the one before it has succeeded.
    pub steps: Vec<WorkStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkStep {
    /// On the machine that runs the roll.
    Exec,
    ExecOnHost,
    Reboot,
}

impl WorkStep {
    pub const ALL: [Self; 3] = [Self::Exec, Self::ExecOnHost, Self::Reboot];

    /// Its flag, without the dashes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exec => "exec",
            Self::ExecOnHost => "exec-on-host",
            Self::Reboot => "reboot",
        }
    }
}

impl HostWork {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (namespace, steps) = text.split_once(':')?;
        let step = |name| WorkStep::ALL.into_iter().find(|step| step.name() == name);
        Some(Self { namespace: namespace.into(), steps: steps.split(':').map(step).collect::<Option<_>>()? })
    }
}

impl fmt::Display for HostWork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.namespace)?;
        self.steps.iter().try_for_each(|step| write!(f, ":{}", step.name()))
    }
}
