//! The names are a contract.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::probes::register;

pub(super) struct Metrics {
    pub(super) registry: Registry,
    pub(super) reviews: Family<[(&'static str, &'static str); 2], Counter>,
    pub(super) seconds: Histogram,
}

impl Metrics {
    pub(super) fn new(fresh: Gauge, unreadable: Gauge) -> Self {
        let (mut registry, seconds) =
            (Registry::default(), Histogram::new([0.0002, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5]));
        registry.register("taintctl_webhook_review_duration_seconds", "From a request to its answer", seconds.clone());
        registry.register("taintctl_webhook_view_fresh", "1 while every watch is current", fresh);
        registry.register("taintctl_webhook_unreadable_objects", "Objects that cannot be read in full", unreadable);
        Self {
            reviews: register(&mut registry, "taintctl_webhook_reviews", "Admission reviews, by route and outcome"),
            seconds,
            registry,
        }
    }
}
