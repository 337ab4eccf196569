//! The one lock over a Lease, for a roll and for the controller's election.
//!
//! No clocks are compared, so skew cannot matter. A rival takes over once it has itself seen the Lease unchanged for its
//! duration. The holder stops acting earlier: at its renew deadline, counted from when it sent its last renewal.

use std::cell::RefCell;
use std::time::Duration;

use super::client::Client;
use super::failure::Failure;
use super::fence::{Fence, Tenure};
use super::keys::LeaseKey;
use super::request::{LeaseNotes, LeaseRecord, LeaseWrite, Reply, Request, StoredLease};
use crate::Text;
use crate::api::time::Time;

pub(super) const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// Between looks at another's Lease, and after a failure.
pub(super) const RETRY_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(super) struct LeaseTerms {
    pub(super) duration: Duration,
    pub(super) renew_deadline: Duration,
    /// A request that hangs must not use up the renew deadline.
    pub(super) request_timeout: Duration,
}

/// Who has a Lease.
pub(super) enum Holder {
    This(StoredLease),
    Rival(StoredLease),
    /// It does not exist, has been handed back, or has expired.
    Nobody(Option<StoredLease>),
}

impl Holder {
    pub(super) fn into_stored(self) -> Option<StoredLease> {
        match self {
            Self::This(stored) | Self::Rival(stored) => Some(stored),
            Self::Nobody(stored) => stored,
        }
    }
}

pub(super) struct Lease {
    client: Client,
    key: LeaseKey,
    identity: Text,
    terms: LeaseTerms,
    /// The record as it was last read, and since when it has been so.
    seen: RefCell<Option<(LeaseRecord, Time)>>,
    pub(super) fence: Fence,
}

impl Lease {
    pub(super) fn new(client: &Client, key: LeaseKey, identity: &str, terms: LeaseTerms) -> Self {
        let (client, identity) = (client.scoped(), identity.into());
        Self { client, key, identity, terms, seen: RefCell::default(), fence: Fence::default() }
    }

    /// `None` while it is not held.
    pub(super) fn tenure(&self) -> Option<Tenure> {
        self.fence.tenure(&self.client.runtime)
    }

    /// A claim that was cancelled may still land.
    pub(super) fn writes_answered(&self) -> impl Future<Output = ()> {
        self.client.writes_answered()
    }

    /// One read.
    pub(super) async fn holder(&self) -> Result<Holder, Failure> {
        match self.send(Request::GetLease(self.key.clone())).await? {
            Reply::Lease(stored) => Ok(self.judge(stored, self.client.runtime.now())),
            other => panic!("{other:?} is no Lease"),
        }
    }

    fn judge(&self, stored: Option<StoredLease>, now: Time) -> Holder {
        let record = stored.as_ref().map(|stored| stored.record.clone()).unwrap_or_default();
        let unchanged_since = self.seen.take().filter(|(seen, _)| *seen == record).map_or(now, |(_, since)| since);
        self.seen.replace(Some((record.clone(), unchanged_since)));
        if record.holder != self.identity {
            self.fence.set(None);
        }
        let has_expired = now.since(unchanged_since) > record.duration.unwrap_or(self.terms.duration);
        match stored {
            Some(own) if record.holder == self.identity => Holder::This(own),
            Some(rival) if !record.holder.is_empty() && !has_expired => Holder::Rival(rival),
            _ => Holder::Nobody(stored),
        }
    }

    /// Takes or renews the Lease, unless it has changed since it was read.
    pub(super) async fn claim(&self, stored: Option<&StoredLease>, notes: LeaseNotes) -> Result<(), Failure> {
        let tenure = Tenure::from_now(&self.client.runtime, self.terms.renew_deadline);
        let is_renewal = stored.is_some_and(|stored| stored.record.holder == self.identity);
        let transitions = stored.and_then(|stored| stored.transitions).map_or(0, |count| count.saturating_add(1));
        self.write(stored, &self.identity, (!is_renewal).then_some(transitions), notes).await?;
        self.fence.set(Some(tenure));
        Ok(())
    }

    /// Lets a rival take over at once.
    pub(super) async fn hand_back(&self, own: &StoredLease, notes: LeaseNotes) -> Result<(), Failure> {
        self.write(Some(own), "", None, notes).await
    }

    pub(super) async fn delete(&self, stored: StoredLease) -> Result<(), Failure> {
        self.send(Request::DeleteLease { key: self.key.clone(), version: stored.version }).await.map(drop)
    }

    async fn write(
        &self,
        stored: Option<&StoredLease>,
        holder: &str,
        transitions: Option<u32>,
        notes: LeaseNotes,
    ) -> Result<(), Failure> {
        let write = LeaseWrite {
            key: self.key.clone(),
            version: stored.map(|stored| stored.version.clone()),
            holder: holder.into(),
            duration: self.terms.duration,
            transitions,
            notes,
        };
        self.send(Request::PutLease(Box::new(write))).await.map(drop)
    }

    async fn send(&self, request: Request) -> Result<Reply, Failure> {
        let limit = self.terms.request_timeout;
        let reply = self.client.runtime.timeout(limit, self.client.send(request)).await;
        reply.unwrap_or_else(|| Err(Failure::no_answer_within(limit)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::runtime::Runtime;

    #[test]
    fn a_lease_expires_by_how_long_it_was_seen_unchanged_whatever_time_it_names() {
        let duration = Duration::from_secs(15);
        let terms = LeaseTerms { duration, renew_deadline: duration, request_timeout: duration };
        let key = LeaseKey { namespace: "".into(), name: "".into() };
        let lease = Lease::new(&Client::new(&Runtime::default()), key, "me", terms);
        lease.fence.set(Some(Tenure::from_now(&lease.client.runtime, duration)));
        let may_claim = |holder: &str, renewal: &str, second| {
            let record = LeaseRecord { holder: holder.into(), renewal: renewal.into(), duration: Some(duration) };
            let stored = StoredLease { record, ..StoredLease::default() };
            !matches!(lease.judge(Some(stored), Time::from_seconds(second)), Holder::Rival(_))
        };
        let may = |renewal, second| may_claim("rival", renewal, second);
        assert_eq!(
            [may("1970", 100), may("1970", 115), may("2999", 116), may("2999", 131), may("2999", 132)],
            [false, false, false, false, true]
        );
        assert!(lease.tenure().is_none());
        assert!(may_claim("", "", 133));
    }
}
