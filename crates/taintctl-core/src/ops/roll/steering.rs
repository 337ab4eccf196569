//! What an operator can put around a roll: gates, hooks, a soak, and the times at which nodes may be out.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::api::hours::Hours;
use crate::api::names::short_hash;
use crate::api::time::Time;
use crate::ops::host::{Exit, Question};

#[derive(Clone, Debug, Default)]
pub struct Steering {
    /// The name of each gate. The host knows how to ask it.
    pub gates: Vec<Text>,
    pub gate_timeout: Duration,
    pub commands: Commands,
    pub soak: Duration,
    pub wait_for_jobs: Option<Duration>,
    pub window: Option<Duration>,
    /// When the window began, if that was before the run: all the pods of a Job share one.
    pub window_began: Option<Time>,
    pub hours: Option<Hours>,
    /// A node needs the roll if each of these says yes.
    pub questions: Vec<Question>,
    /// What they have said of each node that was there then. `None` if they have not been asked.
    pub needs: Option<BTreeMap<Text, Need>>,
    /// The name of a roll that nobody watches.
    pub scheduled: Option<Text>,
    /// For a roll that has been refused: it starts no node, and runs only if an earlier run has left something open.
    pub only_winds_down: bool,
}

/// The fingerprint of each command that is given. The host has the commands themselves, which can hold secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Commands {
    pub exec: Option<Text>,
    pub exec_on_host: Option<Text>,
    pub before: Option<Text>,
    pub after: Option<Text>,
    pub only_if: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// With the node's boot at that time.
    Yes(Text),
    No,
    Broken(Question, Exit),
    /// It was done or under way, and so was not asked.
    NotAsked,
}

impl Commands {
    /// 16 bits, which tell that a command has changed, and are too few to confirm a guess at a password in it.
    pub fn fingerprint(command: &str) -> Text {
        short_hash(&short_hash(command))[..4].into()
    }

    pub fn by_flag(&self) -> BTreeMap<Text, Text> {
        let all = [
            ("--exec", &self.exec),
            ("--exec-on-host", &self.exec_on_host),
            ("--before", &self.before),
            ("--after", &self.after),
            ("--only-if", &self.only_if),
        ];
        all.into_iter().filter_map(|(flag, fingerprint)| Some((flag.into(), fingerprint.clone()?))).collect()
    }
}

impl Steering {
    /// Whether anything that takes time comes between the choice of a node and its cordon.
    pub(super) fn has_prelude(&self) -> bool {
        !self.gates.is_empty() || self.commands.before.is_some() || self.commands.after.is_some()
    }

    /// By when a run that began then must have its nodes back. That is at once, if it began outside the hours.
    pub fn window_end(&self, began: Time) -> Option<Time> {
        let by_clock = |hours: &Hours| {
            let open = hours.windows_from(began).next().filter(|window| window.contains(&began));
            open.map_or(began - Duration::from_secs(1), |window| window.end)
        };
        self.hours
            .iter()
            .map(by_clock)
            .chain(self.window.map(|window| self.window_began.unwrap_or(began) + window))
            .min()
    }
}
