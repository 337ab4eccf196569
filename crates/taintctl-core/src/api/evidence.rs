//! What kubelets and controllers have said about things that go wrong. Only `why` reads it.

use std::collections::BTreeMap;

use super::meta::{ObjectRef, Uid};
use super::time::Time;
use crate::Text;

/// From objects that are no part of an inventory, and so of no snapshot.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// By the kind, namespace and name of what they are about.
    events: BTreeMap<[Text; 3], Vec<Event>>,
    /// The nodes that each PersistentVolume is attached to.
    attachments: BTreeMap<Text, Vec<Text>>,
    /// Since when each node has drifted, as its NodeClaim says.
    drifted: BTreeMap<Text, Time>,
}

pub enum Clue {
    Event { about: [Text; 3], event: Event },
    Attachment { volume: Text, node: Text },
    Drift { node: Text, since: Time },
}

#[derive(Clone, Debug)]
pub struct Event {
    /// That of the object, as an earlier one may have had its name.
    pub uid: Option<Uid>,
    pub is_warning: bool,
    pub reason: Text,
    pub message: Text,
    pub count: u32,
    pub last_seen: Time,
}

impl Evidence {
    pub fn add(&mut self, clue: Clue) {
        match clue {
            Clue::Event { about, event } => self.events.entry(about).or_default().push(event),
            Clue::Attachment { volume, node } => self.attachments.entry(volume).or_default().push(node),
            Clue::Drift { node, since } => _ = self.drifted.insert(node, since),
        }
    }

    pub(crate) fn events_of(&self, object: ObjectRef<'_>, uid: Option<&Uid>) -> Vec<&Event> {
        let events =
            self.events.get(&[object.kind, object.namespace, object.name].map(Text::from)).into_iter().flatten();
        events.filter(|event| event.uid.as_ref().zip(uid).is_none_or(|(own, wanted)| own == wanted)).collect()
    }

    pub(crate) fn nodes_holding(&self, volume: &str) -> &[Text] {
        self.attachments.get(volume).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn drifted_since(&self, node: &str) -> Option<Time> {
        self.drifted.get(node).copied()
    }
}

/// What the status of a pod that is not ready shows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodTrouble {
    /// Those that are not ready, init containers first.
    pub containers: Vec<ContainerState>,
    pub unready_since: Time,
    /// The message of its status as a whole.
    pub message: Text,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerState {
    pub name: Text,
    pub image: Text,
    /// The reason and the message, if it waits.
    pub waiting: Option<(Text, Text)>,
    /// Since when it runs, once its startup probe has passed.
    pub running_since: Option<Time>,
    /// Whether it runs, and its startup probe has yet to pass or to give up.
    pub is_starting: bool,
    pub last_exit: Option<ContainerExit>,
    pub restarts: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerExit {
    pub code: i64,
    pub reason: Text,
}
