//! The right to act, which the election grants.

use tokio::sync::watch;
use tokio::time::Instant;

/// Until when this replica may act.
#[derive(Clone)]
pub(super) struct Mandate(pub(super) watch::Receiver<Option<Instant>>);

impl Mandate {
    pub(super) fn holds(&self) -> bool {
        self.0.borrow().is_some_and(|until| Instant::now() < until)
    }

    pub(super) async fn begun(&mut self) {
        self.0.wait_for(|until| until.is_some_and(|until| Instant::now() < until)).await.ok();
    }

    pub(super) async fn ended(&mut self) {
        while let Some(until) = { *self.0.borrow_and_update() }.filter(|&until| Instant::now() < until) {
            tokio::time::timeout_at(until, self.0.changed()).await.ok();
        }
    }
}
