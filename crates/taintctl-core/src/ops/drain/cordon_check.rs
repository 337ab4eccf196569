//! Somebody who uncordons a node in mid-drain wants it back. So a pod is evicted only if the node was seen cordoned a
//! moment ago, and after that pod had arrived.

use std::cell::Cell;
use std::time::Duration;

use super::context::Context;
use super::options::Mode;
use super::report::DrainError;
use crate::api::Node;
use crate::api::time::Time;
use crate::ops::client::Client;
use crate::ops::keys::ObjectKey;

const TRUST_FOR: Duration = Duration::from_millis(500);

pub(super) struct CordonCheck {
    client: Client,
    node: ObjectKey,
    is_needed: bool,
    trusted_until: Cell<Time>,
    has_new_pods: Cell<bool>,
}

impl CordonCheck {
    pub(super) fn new(cx: &Context, node: &str) -> Self {
        Self {
            client: cx.client.clone(),
            node: ObjectKey::node(node),
            is_needed: cx.mode == Mode::Live,
            trusted_until: Cell::default(),
            has_new_pods: Cell::new(false),
        }
    }

    pub(super) fn is_trusted(&self) -> bool {
        !self.is_needed || !(self.has_new_pods.get() || self.client.runtime.has_reached(self.trusted_until.get()))
    }

    pub(super) fn on_new_pod(&self) {
        self.has_new_pods.set(true);
    }

    pub(super) async fn confirm(&self) -> Result<(), DrainError> {
        if !self.is_needed {
            return Ok(());
        }
        self.trusted_until.take();
        self.has_new_pods.set(false);
        match self.client.get::<Node>(&self.node).await {
            Ok(Some(node)) if !node.unschedulable => return Err(DrainError::Uncordoned),
            Err(failure) if failure.is_transient() => return Err(failure.into()),
            // The node may have been deleted, and kubectl's users need no right to get it.
            Ok(_) | Err(_) => self.trusted_until.set(self.client.runtime.now() + TRUST_FOR),
        }
        Ok(())
    }

    /// Keeps the cordon trusted while `is_wanted` holds. It ends only with an error.
    pub(super) async fn keep_confirming(&self, is_wanted: impl Fn() -> bool) -> Result<(), DrainError> {
        loop {
            self.client.runtime.until(|| self.is_needed && is_wanted() && !self.is_trusted()).await;
            self.confirm().await?;
        }
    }
}
