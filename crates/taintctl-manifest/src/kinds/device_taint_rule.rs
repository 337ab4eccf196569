//! DeviceTaintRules.

use taintctl_core::api::{self, Remarks};

use crate::convert::{Converter, Result};
use crate::wire::{Loose, object, wire};

object! {
    DeviceTaintRule {
        "spec" => spec: RuleSpec<'a>,
    }
}

wire! {
    RuleSpec (free_keys) {
        "taint" => taint: DeviceTaint<'a>,
    }

    DeviceTaint {
        "effect" => effect: Loose<'a>,
    }
}

pub(super) fn convert(converter: &Converter<'_>, wire: &DeviceTaintRule<'_>) -> Result<api::DeviceTaintRule> {
    Ok(api::DeviceTaintRule {
        meta: converter.meta(&wire.metadata, Remarks::NONE),
        effect: wire.spec.taint.effect.text().into(),
    })
}
