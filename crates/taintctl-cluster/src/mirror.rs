//! All the objects of one kind, kept current by a watch.

use std::collections::BTreeMap;
use std::sync::Arc;

use taintctl_core::api::intern::Interner;
use taintctl_core::api::{DedicatedPool, Kind, Meta, Namespace, Node, RuntimeClass, Workload};
use tracing::warn;

use crate::api::Api;
use crate::query::Query;
use crate::unreadable::Unreadables;
use crate::watch::{Event, Watch, Watched};

pub(crate) trait Mirrored: Watched + Clone {
    fn meta(&self) -> &Meta;

    /// Whether a change from `old` alters nothing that a rule reads, as a heartbeat does not.
    fn is_like(&self, old: &Self) -> bool;
}

macro_rules! mirrored {
    ($($name:ident: $($($field:ident).+),+;)*) => {$(
        impl Mirrored for $name {
            fn meta(&self) -> &Meta {
                &self.meta
            }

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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Currency {
    /// It has never been complete.
    Empty,
    Stale,
    Fresh,
}

impl Currency {
    pub(crate) fn after<T>(self, event: &Event<T>, kind: Kind) -> Self {
        match event {
            Event::Listed(_) => Self::Fresh,
            Event::Changed(_) | Event::Removed(_) | Event::LeftOut(_) => self,
            Event::Lost(error) => {
                warn!(%error, "cannot watch {}", kind.resource());
                self.min(Self::Stale)
            }
        }
    }
}

pub(crate) struct Mirror<T> {
    kind: Kind,
    watch: Watch<T>,
    objects: BTreeMap<String, T>,
    pub(crate) currency: Currency,
}

impl<T: Mirrored> Mirror<T> {
    pub(crate) fn start(api: &Api, kind: Kind, interner: &Arc<Interner>, unreadable: &Unreadables) -> Self {
        let watch = Watch::for_server(api, Query::all(kind), interner, unreadable);
        Self { kind, watch, objects: BTreeMap::new(), currency: Currency::Empty }
    }

    /// Waits for a change that matters. Nothing is lost if the wait is given up.
    pub(crate) async fn changed(&mut self) {
        loop {
            let event = self.watch.next().await;
            self.currency = self.currency.after(&event, self.kind);
            match event {
                Event::Listed(all) => self.objects = all.into_iter().map(|one| (one.meta().to_string(), one)).collect(),
                Event::Changed(new) => {
                    if self.objects.insert(new.meta().to_string(), new.clone()).is_some_and(|old| new.is_like(&old)) {
                        continue;
                    }
                }
                Event::Removed(old) => _ = self.objects.remove(&old.meta().to_string()),
                Event::LeftOut(old) => _ = self.objects.remove(&Meta::named(&old.namespace, &old.name).to_string()),
                Event::Lost(_) => {}
            }
            return;
        }
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.objects.values().cloned().collect()
    }
}
