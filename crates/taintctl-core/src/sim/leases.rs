//! The simulated cluster's Leases.

use hashbrown::HashMap;

use super::refusals::{check_version, refused};
use crate::Text;
use crate::api::roll_record::Pause;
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
        let version = self.next_version(&write.key, write.version.as_deref())?;
        let record = LeaseRecord { holder: write.holder, renewal: version.clone(), duration: Some(write.duration) };
        let stored = self.stored.entry(write.key).or_default();
        (stored.record, stored.transitions, stored.version) =
            (record, write.transitions.or(stored.transitions), version);
        write.notes.summary.into_iter().for_each(|summary| stored.roll.summary = Some(*summary));
        write.notes.pauses.into_iter().for_each(|pauses| stored.roll.pauses = pauses);
        write.notes.hooks.into_iter().for_each(|hooks| stored.roll.hooks = hooks);
        Ok(())
    }

    pub(super) fn set_pauses(
        &mut self,
        key: LeaseKey,
        version: Option<Text>,
        pauses: Vec<Pause>,
    ) -> Result<(), Failure> {
        let version = self.next_version(&key, version.as_deref())?;
        let stored = self.stored.entry(key).or_default();
        (stored.version, stored.roll.pauses) = (version, pauses);
        Ok(())
    }

    /// For a write that changes the Lease at `version`, or else creates it.
    fn next_version(&mut self, key: &LeaseKey, version: Option<&str>) -> Result<Text, Failure> {
        match version {
            Some(version) => _ = self.at_version(key, version)?,
            None if self.stored.contains_key(key) => return Err(refused(Refusal::CONFLICT, "it already exists")),
            None => {}
        }
        self.writes += 1;
        Ok(self.writes.to_string().into())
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
