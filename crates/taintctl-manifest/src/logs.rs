//! The markers that `kubectl cluster-info dump` prints around each container's log, and at its end.

pub(crate) const LOGS_START: &str = "==== START logs for container ";
pub(crate) const LOGS_END: &str = "==== END logs for container ";
/// Its last line, which goes to standard output with the rest.
pub(crate) const DUMP_END: &str = "Cluster info dumped to ";
