//! How the simulated API server says no.

use crate::api::Kind;
use crate::ops::{Failure, Refusal};

pub(super) fn refused(code: u16, message: &str) -> Failure {
    Failure::from(Refusal::new(code, message))
}

pub(super) fn not_found(kind: Kind) -> Failure {
    Refusal { resource: kind.resource().into(), ..Refusal::new(Refusal::NOT_FOUND, "not found") }.into()
}

pub(super) fn check_version(known: &str, current: &str) -> Result<(), Failure> {
    if known == current { Ok(()) } else { Err(refused(Refusal::CONFLICT, "the object has been modified")) }
}
