//! What a webhook's requests share.

use std::sync::atomic::{AtomicBool, Ordering};

use prometheus_client::registry::Registry;
use taintctl_core::Text;

use super::metrics::Metrics;
use super::view::View;
use crate::probes::Probed;

pub(super) struct Webhook {
    pub(super) view: View,
    pub(super) metrics: Metrics,
    pub(super) guarded_keys: Vec<Text>,
    pub(super) is_stopping: AtomicBool,
}

impl Probed for Webhook {
    fn registry(&self) -> &Registry {
        &self.metrics.registry
    }

    /// It stays ready on a stale view, or a restart of the API server would take every replica away at once.
    fn is_ready(&self) -> bool {
        self.view.cluster().is_some() && !self.is_stopping.load(Ordering::Relaxed)
    }
}
