//! Leader election over a Lease. A candidate compares no other machine's time with its own, so skew cannot matter.

use std::time::Duration;

use crate::api::time::Time;

/// A rival may take over once it has seen no change for this long.
pub const LEASE_DURATION: Duration = Duration::from_secs(15);
/// A leader stops acting this long after it sent its last successful renewal.
pub const RENEW_DEADLINE: Duration = Duration::from_secs(10);
pub const RENEW_INTERVAL: Duration = Duration::from_secs(2);

/// The name of the Lease of a controller that evicts.
pub const ENFORCER_LEASE: &str = "taintctl";
/// Generous, as an onlooker can only compare the holder's clock with the server's.
const ABANDONED_AFTER: Duration = Duration::from_secs(300);

/// For a forecast, which reads the Lease once and only wants to know whether a controller runs.
pub fn looks_held(holder: &str, renewed: Time, now: Time) -> bool {
    !holder.is_empty() && now.since(renewed) < ABANDONED_AFTER
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LeaseRecord {
    /// Empty once it has been handed back.
    pub holder: String,
    /// Changes with every renewal. It is never read as a time.
    pub renewal: String,
    pub duration: Duration,
}

pub struct Candidacy {
    identity: String,
    seen: Option<(LeaseRecord, Time)>,
    leads_until: Option<Time>,
}

impl Candidacy {
    pub fn new(identity: String) -> Self {
        Self { identity, seen: None, leads_until: None }
    }

    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// Whether to write itself in as the holder, given the lease as it has just been read.
    pub fn may_claim(&mut self, lease: LeaseRecord, now: Time) -> bool {
        let unchanged_since = self.seen.take().filter(|(seen, _)| *seen == lease).map_or(now, |(_, since)| since);
        if lease.holder != self.identity {
            self.leads_until = None;
        }
        let may =
            lease.holder.is_empty() || lease.holder == self.identity || now.since(unchanged_since) > lease.duration;
        self.seen = Some((lease, unchanged_since));
        may
    }

    /// The write that was sent at `sent` has been stored.
    pub fn claimed(&mut self, sent: Time) {
        self.leads_until = Some(sent + RENEW_DEADLINE);
    }

    pub fn leads_until(&self) -> Option<Time> {
        self.leads_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_expires_by_how_long_it_was_seen_unchanged_whatever_time_it_names() {
        let lease =
            |renewal: &str| LeaseRecord { holder: "rival".into(), renewal: renewal.into(), duration: LEASE_DURATION };
        let mut candidacy = Candidacy::new("me".into());
        candidacy.claimed(Time::default());
        let mut may = |renewal, second| candidacy.may_claim(lease(renewal), Time::from_seconds(second));
        assert_eq!(
            [may("1970", 100), may("1970", 115), may("2999", 116), may("2999", 131), may("2999", 132)],
            [false, false, false, false, true]
        );
        assert_eq!(candidacy.leads_until(), None);
        assert!(candidacy.may_claim(LeaseRecord::default(), Time::from_seconds(133)));
    }
}
