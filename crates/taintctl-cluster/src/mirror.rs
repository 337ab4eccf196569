//! A server's store of one kind, which tells it of the changes that matter.

use std::sync::Arc;

use taintctl_core::api::intern::Interner;
use taintctl_core::api::{DedicatedPool, Kind, Namespace, Node, RuntimeClass, Workload};
use taintctl_core::ops::{Store, Stored, WatchEvent};
use tracing::warn;

use crate::api::Api;
use crate::follower::Watched;
use crate::query::Query;
use crate::unreadable::Unreadables;
use crate::watch::Watch;

pub(crate) trait Mirrored: Watched + Stored + Clone {
    /// Whether a change from `old` alters nothing that a rule reads, as a heartbeat does not.
    fn is_like(&self, old: &Self) -> bool;
}

macro_rules! mirrored {
    ($($name:ident: $($($field:ident).+),+;)*) => {$(
        impl Mirrored for $name {
            fn is_like(&self, old: &Self) -> bool {
                $(self.$($field).+ == old.$($field).+)&&+
            }
        }
    )*};
}

mirrored! {
    Node: labels, taints, unschedulable;
    Workload: uid, template, meta.remarks, is_over;
    Namespace: labels, forgiveness;
    RuntimeClass: tolerations, node_selector, overhead;
    DedicatedPool: uid, generation;
}

pub(crate) fn warn_if_lost<T>(event: &WatchEvent<T>, kind: Kind) {
    if let WatchEvent::Lost(error) = event {
        warn!(%error, "cannot watch {}", kind.resource());
    }
}

pub(crate) struct Mirror<T: Stored> {
    kind: Kind,
    watch: Watch<T>,
    pub(crate) store: Store<T>,
}

impl<T: Mirrored> Mirror<T> {
    pub(crate) fn start(api: &Api, kind: Kind, interner: &Arc<Interner>, unreadable: &Unreadables) -> Self {
        Self { kind, watch: Watch::for_server(api, Query::all(kind), interner, unreadable), store: Store::default() }
    }

    /// Waits for a change that matters. Nothing is lost if the wait is given up.
    pub(crate) async fn changed(&mut self) {
        loop {
            let event = self.watch.next().await;
            warn_if_lost(&event, self.kind);
            let is_like = |new: &T| self.store.get(&new.key()).is_some_and(|old| new.is_like(old));
            let matters = !matches!(&event, WatchEvent::Changed(new) if is_like(new));
            self.store.apply(event);
            if matters {
                return;
            }
        }
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.store.objects().cloned().collect()
    }
}
