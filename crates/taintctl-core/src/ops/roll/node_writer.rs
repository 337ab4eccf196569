//! A roll's writes to one node, and its view of that node, which is never older than those writes.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use super::context::RollContext;
use super::newcomers::Nodes;
use super::patch::Wanted;
use crate::Text;
use crate::api::roll_marks::{ROLL, RollMark, RollStage};
use crate::api::time::Time;
use crate::api::{Maintenance, Node};
use crate::ops::drain::Report;
use crate::ops::failure::Failure;
use crate::ops::keys::ObjectKey;
use crate::ops::request::Request;
use crate::ops::store::is_at_least;
use crate::ops::surge::{self, Leftover};

pub(super) const CONCURRENT_WRITES: usize = 16;
const TIME_TO_SET_CONDITIONS: Duration = Duration::from_secs(1);

pub(super) enum Written {
    /// With the node as it now is.
    Done(Box<Node>),
    /// The node is not as the write needs it.
    Declined,
    Gone,
}

pub(super) struct NodeWriter<'a> {
    cx: &'a RollContext,
    pub(super) name: RefCell<Text>,
    /// Kept here too, since it goes with a Node that is deleted.
    pub(super) mark: RefCell<RollMark>,
    /// The node's version when it was last read or written.
    version: RefCell<Text>,
    /// When the Node was created to which the mark was last written. That tells it from one that is made anew.
    marked_node: Cell<Option<Time>>,
    /// As they were last read or written.
    conditions: Cell<Maintenance>,
}

impl<'a> NodeWriter<'a> {
    pub(super) fn new(cx: &'a RollContext, node: &Node, mark: RollMark) -> Self {
        Self {
            cx,
            name: RefCell::new(node.name().into()),
            conditions: Cell::new(node.marks.maintenance),
            mark: RefCell::new(mark),
            version: RefCell::default(),
            marked_node: Cell::default(),
        }
    }

    pub(super) fn name(&self) -> Text {
        self.name.borrow().clone()
    }

    pub(super) fn mark(&self) -> RollMark {
        self.mark.borrow().clone()
    }

    /// Reads the node afresh, and writes unless somebody else has meanwhile. `wanted` gives `None` to decline.
    pub(super) async fn write(&self, wanted: impl Fn(&Node) -> Option<Wanted>) -> Result<Written, Failure> {
        let client = &self.cx.client;
        let write = async |mut node: Node| {
            let Some(mut wanted) = wanted(&node) else { return Ok(Written::Declined) };
            // Somebody who takes the mark off leaves the cordon, and it is still this roll's.
            let created = Some(node.created.unwrap_or_default());
            let old = node.marks.roll.as_deref().cloned().or((self.marked_node.get() == created).then(|| self.mark()));
            if let Some(mark) = wanted.mark.as_mut().filter(|new| old.as_ref().is_none_or(|old| old.stage != new.stage))
            {
                mark.at = Some(RollMark::rounded(self.cx.runtime().now()));
            }
            if let Some(patch) = wanted.patch_for(&node, old.as_ref()) {
                node.marks.version = client.patch_node(patch.clone()).await?.version;
                patch.apply(&mut node);
            }
            self.version.replace(node.marks.version.clone());
            if let Some(mark) = &node.marks.roll {
                self.mark.replace(RollMark::clone(mark));
                self.marked_node.set(created);
            }
            Ok(Written::Done(Box::new(node)))
        };
        let key = ObjectKey::node(&self.name());
        let written = Box::pin(client.outlasting_restart(async || client.update(&key, &write).await)).await?;
        if let Some(Written::Done(node)) = &written {
            self.set_conditions(node.marks.maintenance, maintenance_of(node)).await;
        }
        Ok(written.unwrap_or(Written::Gone))
    }

    /// To be called before the node's mark is taken off, as no later run would look at a node that has none.
    pub(super) async fn clear_conditions(&self) {
        let shown = self.conditions.get();
        self.set_conditions(shown, Maintenance::None).await;
    }

    /// The conditions only inform, so they get one short try, and somebody else's are left alone.
    async fn set_conditions(&self, shown: Maintenance, state: Maintenance) {
        let cx = self.cx;
        self.conditions.set(shown);
        if shown == state || shown == Maintenance::ByOthers || !cx.may_write_conditions.get() {
            return;
        }
        let write = cx.client.send(Request::SetMaintenance { node: self.name(), state });
        match cx.runtime().timeout(TIME_TO_SET_CONDITIONS, write).await {
            Some(Ok(_)) => self.conditions.set(state),
            Some(Err(failure)) if failure.is_forbidden() => cx.may_write_conditions.set(false),
            Some(Err(_)) | None => {}
        }
    }

    /// Takes back what a drain leaves besides the cordon.
    pub(super) async fn undo_drain(&self) {
        let (client, drains, node) = (&self.cx.client, &self.cx.drains, self.name());
        let report = |leftover| drains.report(Report::Leftover(leftover));
        if drains.leftovers.any_for(client, &node).await == Some(true)
            && let Err(failure) = Box::pin(surge::undo(client, &node, &[], report)).await
        {
            report(Leftover::NotUndone { node: node.clone(), failure });
        }
        // The conditions only inform, and count for nothing on a node that is schedulable.
        _ = client.call(Request::SetDrainState { node, state: None }).await;
    }

    /// The node as the watch shows it, which is `None` if it is gone. The outer `None` while the watch lags behind.
    pub(super) fn seen_in<'n>(&self, nodes: &'n Nodes) -> Option<Option<&'n Node>> {
        let node = nodes.get(&*self.name.borrow());
        node.is_none_or(|node| is_at_least(&node.marks.version, &self.version.borrow())).then_some(node)
    }

    /// Waits until `probe` gives a value for the node, as a current watch shows it.
    pub(super) fn wait_for<T>(
        &self,
        mut probe: impl FnMut(Option<&Node>) -> Option<T>,
    ) -> impl Future<Output = Result<T, Failure>> {
        self.cx.nodes.wait_for(move |nodes| probe(self.seen_in(nodes)?))
    }

    /// For a decision that cannot wait for the watch.
    pub(super) async fn read(&self) -> Result<Option<Node>, Failure> {
        let client = &self.cx.client;
        client.outlasting_restart(async || client.get(&ObjectKey::node(&self.name())).await).await
    }
}

/// A node is not in maintenance while it drains: the Job controller would no longer wait for its pods to stop.
fn maintenance_of(node: &Node) -> Maintenance {
    match node.marks.roll.as_ref().map(|mark| mark.stage) {
        Some(RollStage::Waiting) if node.has_taint_key(ROLL) => Maintenance::Planned,
        Some(RollStage::Draining) => Maintenance::Planned,
        Some(RollStage::Started | RollStage::Back | RollStage::Failed) => Maintenance::InProgress,
        Some(RollStage::Waiting | RollStage::Skipped | RollStage::Done) | None => Maintenance::None,
    }
}
