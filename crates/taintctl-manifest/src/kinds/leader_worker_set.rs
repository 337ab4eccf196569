//! LeaderWorkerSets.

use taintctl_core::api::{self, Remarks};

use crate::convert::{Converter, Result};
use crate::wire::{Loose, object, wire};

object! {
    LeaderWorkerSet {
        "spec" => spec: SetSpec<'a>,
    }
}

wire! {
    SetSpec (free_keys) {
        "leaderWorkerTemplate" => group: GroupTemplate<'a>,
    }

    GroupTemplate (free_keys) {
        "restartPolicy" => restart_policy: Loose<'a>,
    }
}

pub(super) fn convert(converter: &Converter<'_>, wire: &LeaderWorkerSet<'_>) -> Result<api::LeaderWorkerSet> {
    Ok(api::LeaderWorkerSet {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        // `Default` is the older name of `None`, and is not the default.
        restarts_groups: !matches!(wire.spec.group.restart_policy.text(), "None" | "Default"),
        is_stored: !wire.metadata.uid.is_empty(),
    })
}
