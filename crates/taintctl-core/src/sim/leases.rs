//! The simulated cluster's Leases.

use hashbrown::HashMap;

use super::refusals::{check_version, refused};
use crate::Text;
use crate::ops::{Failure, LeaseKey, LeaseRecord, LeaseWrite, Refusal, StoredLease};

#[derive(Default)]
pub(super) struct Leases {
    stored: HashMap<LeaseKey, StoredLease>,
    writes: u64,
}

impl Leases {
    pub(super) fn get(&self, key: &LeaseKey) -> Option<StoredLease> {
        self.stored.get(key).cloned()
    }

    pub(super) fn put(&mut self, write: LeaseWrite) -> Result<(), Failure> {
        let transitions = match &write.version {
            Some(version) => self.at_version(&write.key, version)?.transitions,
            None if self.stored.contains_key(&write.key) => {
                return Err(refused(Refusal::CONFLICT, "it already exists"));
            }
            None => None,
        };
        self.writes += 1;
        let version = Text::from(self.writes.to_string());
        let record = LeaseRecord { holder: write.holder, renewal: version.clone(), duration: Some(write.duration) };
        self.stored.insert(
            write.key,
            StoredLease { record, transitions: write.transitions.or(transitions), version, renewed_at: None },
        );
        Ok(())
    }

    pub(super) fn delete(&mut self, key: &LeaseKey, version: &str) -> Result<(), Failure> {
        self.at_version(key, version)?;
        self.stored.remove(key);
        Ok(())
    }

    fn at_version(&self, key: &LeaseKey, version: &str) -> Result<&StoredLease, Failure> {
        let not_found = || Refusal { resource: "leases".into(), ..Refusal::new(Refusal::NOT_FOUND, "not found") };
        let stored = self.stored.get(key).ok_or_else(not_found)?;
        check_version(version, &stored.version).map(|()| stored)
    }
}
