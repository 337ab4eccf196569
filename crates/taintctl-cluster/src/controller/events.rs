//! Kubernetes Events, sent from a bounded queue that gives way to evictions.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use taintctl_core::api::time::Time;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::Metrics;
use crate::api::Api;
use crate::event::Event;

const QUEUE_LENGTH: usize = 20_000;
/// Under evictions that never pause, an event still goes after this long.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

type Queued = (Event, Time, Instant);

pub(super) struct Events<'a> {
    api: &'a Api,
    metrics: &'a Metrics,
    queue: mpsc::Sender<Queued>,
    /// Set while evictions are in flight.
    pub(super) gives_way: Cell<bool>,
}

impl<'a> Events<'a> {
    pub(super) fn new(api: &'a Api, metrics: &'a Metrics) -> (Self, mpsc::Receiver<Queued>) {
        let (queue, queued) = mpsc::channel(QUEUE_LENGTH);
        (Self { api, metrics, queue, gives_way: Cell::new(false) }, queued)
    }

    pub(super) fn record(&self, event: Event) {
        if self.queue.try_send((event, self.api.now(), Instant::now())).is_err() {
            self.metrics.dropped_events.inc();
        }
    }

    pub(super) async fn send_all(&self, mut queued: mpsc::Receiver<Queued>) -> Infallible {
        loop {
            let (event, at, recorded) = queued.recv().await.expect("this holds the sender");
            while self.gives_way.get() && recorded.elapsed() < LONGEST_WAIT {
                sleep(Duration::from_millis(50)).await;
            }
            if self.api.send_event(&event, at).await.is_err() {
                self.metrics.dropped_events.inc();
            }
        }
    }
}
