//! The markers that `kubectl cluster-info dump` prints around each container's log.

pub(crate) const LOGS_START: &str = "==== START logs for container ";
pub(crate) const LOGS_END: &str = "==== END logs for container ";
