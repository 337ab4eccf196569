//! How new a view must be: as new as anything that this process has written, read or been told by a watch.

use std::collections::HashMap;

use serde::Deserialize;
use taintctl_core::api::Kind;
use taintctl_core::ops::{PodKey, is_at_least};

/// Stands for the newest version of a kind that has been listed whole, until one of its objects changes.
pub(crate) const ANY_VERSION: &str = "0";

#[derive(Clone, Default)]
pub(crate) struct Versions {
    /// The newest `resourceVersion` of any object of each kind. A watch of the whole kind comes to each of these, which
    /// is not so for the version of a list.
    pub(crate) newest: HashMap<Kind, String>,
    /// The pods whose removal the server has accepted. The answer to an eviction has no version.
    pub(crate) removed: Vec<PodKey>,
}

/// What every object's JSON has.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Stamped {
    pub(crate) metadata: Stamp,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Stamp {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) resource_version: String,
}

impl Versions {
    pub(crate) fn note(&mut self, kind: Kind, version: &str) {
        if !version.is_empty() && self.newest.get(&kind).is_none_or(|known| !is_at_least(known, version)) {
            self.newest.insert(kind, version.to_owned());
        }
    }
}
