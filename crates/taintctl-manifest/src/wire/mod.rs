//! The fields that taintctl reads, under Kubernetes' names for them.
//!
//! A snapshot is these structs written out again, so it holds all that an answer needs and nothing else.

mod field;
mod kinds;
mod object;
mod pod;

pub(crate) use field::{Int, Loose, OwnsTolerations, Pairs, Place, Present, Str};
pub(crate) use kinds::*;
pub(crate) use pod::*;
use taintctl_core::api::Kind;

use crate::json::{TypeName, take};

pub(crate) enum Wire<'a> {
    Node(Box<Node<'a>>),
    Pod(Box<Pod<'a>>),
    Workload(Box<Workload<'a>>),
    Budget(Box<Budget<'a>>),
    Support(Box<Support<'a>>),
    NodePool(Box<NodePool<'a>>),
    DedicatedPool(Box<DedicatedPool<'a>>),
}

/// Runs the same code on whichever struct it holds.
macro_rules! any {
    ($wire:expr, $it:ident => $code:expr) => {
        match $wire {
            Wire::Node($it) => $code,
            Wire::Pod($it) => $code,
            Wire::Workload($it) => $code,
            Wire::Budget($it) => $code,
            Wire::Support($it) => $code,
            Wire::NodePool($it) => $code,
            Wire::DedicatedPool($it) => $code,
        }
    };
}

impl<'a> Wire<'a> {
    /// Decodes the object at the start of `text` as this kind, and gives the length of its text.
    pub(crate) fn take(kind: Kind, text: &'a str) -> serde_json::Result<(Self, usize)> {
        fn wrap<'a, T: serde::Deserialize<'a>>(
            text: &'a str,
            variant: fn(T) -> Wire<'a>,
        ) -> serde_json::Result<(Wire<'a>, usize)> {
            take(text).map(|(wire, length)| (variant(wire), length))
        }
        match kind {
            Kind::Node => wrap(text, Self::Node),
            Kind::Pod => wrap(text, Self::Pod),
            Kind::Budget => wrap(text, Self::Budget),
            Kind::NodePool => wrap(text, Self::NodePool),
            Kind::DedicatedPool => wrap(text, Self::DedicatedPool),
            _ if kind.is_workload() => wrap(text, Self::Workload),
            _ => wrap(text, Self::Support),
        }
    }

    pub(crate) fn type_name(&self) -> (&str, &str) {
        any!(self, it => (&it.api_version, &it.kind))
    }

    /// Gives an item the kind and version that only its list named.
    pub(crate) fn fill_type_name(&mut self, listed: Option<&TypeName>) {
        let (Some(listed), (api_version, kind)) = (listed, any!(self, it => (&mut it.api_version, &mut it.kind)))
        else {
            return;
        };
        for (own, listed) in [(api_version, &listed.api_version), (kind, &listed.kind)] {
            if own.is_empty() {
                *own = Str(listed.clone().into());
            }
        }
    }

    pub(crate) fn metadata(&self) -> &Metadata<'a> {
        any!(self, it => &it.metadata)
    }

    pub(crate) fn into_json(mut self) -> String {
        let is_changed_pod = matches!(&self, Self::Pod(pod) if pod.metadata.toleration_changes().next().is_some());
        any!(&mut self, it => it.metadata.managers.retain(|manager| is_changed_pod && manager.owns_tolerations.0));
        match &mut self {
            Self::Pod(pod) => pod.spec.prune(),
            Self::Workload(workload) => {
                workload.spec.template.spec.prune();
                workload.spec.job_template.iter_mut().for_each(|job| job.spec.template.spec.prune());
            }
            _ => {}
        }
        any!(&self, it => serde_json::to_string(it)).expect("wire structs have only string keys")
    }
}
