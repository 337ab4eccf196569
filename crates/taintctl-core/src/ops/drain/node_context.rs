//! What the steps of one node's drain share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hashbrown::HashSet;

use super::context::Context;
use super::cordon_check::CordonCheck;
use super::options::Mode;
use super::replicas::WorkloadKey;
use super::report::{DrainError, Wait};
use super::returns::Returns;
use super::route::Route;
use crate::Text;
use crate::api::time::Time;
use crate::api::{Node, Pod};
use crate::ops::client::Client;
use crate::ops::keys::PodKey;
use crate::ops::request::Query;
use crate::ops::watch::Watch;

pub(super) struct NodeContext {
    pub(super) cx: Rc<Context>,
    pub(super) name: Text,
    /// The node's, as the drain was given it.
    pub(super) version: Text,
    /// In a roll, the pods that wait for this node.
    pub(super) waiting: Vec<(WorkloadKey, PodKey)>,
    /// Those of them that can run nowhere else.
    pub(super) pinned: Vec<(WorkloadKey, PodKey)>,
    /// While its pods go in turn, those whose turn has come.
    pub(super) released: RefCell<Option<HashSet<PodKey>>>,
    /// When a pod last went, or is last due to go.
    progress: Cell<Time>,
    /// For its evictions and surges, all of which are answered before a surge is undone.
    pub(super) client: Client,
    pub(super) pods: Watch<Pod>,
    pub(super) cordon: CordonCheck,
    pub(super) returns: RefCell<Returns>,
    /// When the watch last showed an evicted pod go.
    pub(super) last_departure: Cell<Option<Time>>,
    pub(super) errors: RefCell<Vec<DrainError>>,
    /// What the present step waits for, unless that is the evictions.
    pub(super) waits: RefCell<Vec<Wait>>,
}

impl NodeContext {
    pub(super) fn new(cx: &Rc<Context>, node: &Node, route: &Route) -> Self {
        let name = node.name();
        let keys = |pod: &Pod| Some((WorkloadKey::of(pod)?, PodKey::of(pod)));
        Self {
            cx: Rc::clone(cx),
            name: name.into(),
            version: node.marks.version.clone(),
            waiting: route.waiting().filter_map(keys).collect(),
            pinned: route.pinned.iter().filter_map(keys).collect(),
            released: RefCell::new((route.is_contested && cx.mode != Mode::DryRun).then(HashSet::new)),
            progress: Cell::new(cx.runtime().now()),
            client: cx.client.scoped(),
            pods: Watch::start(&cx.client, Query::pods_on(name)),
            cordon: CordonCheck::new(cx, name),
            returns: RefCell::new(Returns::new(cx.expects_returns.get())),
            last_departure: Cell::default(),
            errors: RefCell::default(),
            waits: RefCell::default(),
        }
    }

    pub(super) fn is_released(&self, pod: &PodKey) -> bool {
        self.released.borrow().as_ref().is_none_or(|released| released.contains(pod))
    }

    pub(super) fn note_progress(&self, time: Time) {
        self.progress.update(|last| last.max(time));
    }

    pub(super) fn last_progress(&self) -> Time {
        self.progress.get()
    }

    /// A forecast goes on past its errors.
    pub(super) fn has_failed(&self) -> bool {
        self.cx.mode != Mode::Forecast && !self.errors.borrow().is_empty()
    }
}
