use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};
use taintctl_core::Text;
use taintctl_core::api::names::{BadName, check_key};
use taintctl_core::ops::controller::ConditionRule;

use super::values;

#[derive(Args)]
pub(crate) struct ControllerArgs {
    /// Only report: evict nothing and stamp nothing, as beside Kubernetes' own evictor
    #[arg(long)]
    pub(crate) observe: bool,
    /// Evict through the eviction API, so that PodDisruptionBudgets hold
    #[arg(long)]
    pub(crate) respect_pdb: bool,
    /// Delete a pod all the same once its PDB has held it this long past its time
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = values::duration, requires = "respect_pdb")]
    pub(crate) pdb_deadline: Duration,
    /// Evict no faster than this; 0 is no limit
    #[arg(long = "max-evictions-per-second", value_name = "N", default_value = "0", value_parser = spacing)]
    pub(crate) spacing: Duration,
    /// Keep this taint on the nodes whose condition of this type is True; repeatable
    #[arg(long, value_name = "TYPE=KEY:EFFECT")]
    pub(crate) taint_on_condition: Vec<ConditionRule>,
    /// Give the nodes of each DedicatedPool its taint, and write its status; with --observe too
    #[arg(long)]
    pub(crate) manage_pools: bool,
    /// Export where each roll stands, with the scheduled ones whose Jobs are in the controller's namespace
    #[arg(long)]
    pub(crate) watch_rolls: bool,
    /// This often, simulate the loss of each zone and pool for the gauge taintctl_survives
    #[arg(long, value_name = "DURATION", value_parser = values::positive_duration)]
    pub(crate) survive_every: Option<Duration>,
    /// Act only while holding a Lease in the namespace of -n, or else in the controller's own
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, default_value = "true", hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(crate) leader_elect: bool,
    /// Serve /metrics, /healthz and /readyz here
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub(crate) metrics_addr: Option<SocketAddr>,
}

#[derive(Args)]
pub(crate) struct WebhookArgs {
    /// Serve /mutate and /validate here, over TLS
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub(crate) listen: SocketAddr,
    /// The certificate chain, as PEM; read again when it changes
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_cert: PathBuf,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE")]
    pub(crate) tls_key: PathBuf,
    /// Hold taints with this key against nodeName and Bindings too, as those of pools are; repeatable
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = taint_key)]
    pub(crate) guard_taint: Vec<Text>,
    /// Go on answering this long after SIGTERM, while a Service learns that this replica is going
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = values::duration)]
    pub(crate) shutdown_delay: Duration,
    /// Serve /metrics, /healthz and /readyz here
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub(crate) metrics_addr: Option<SocketAddr>,
}

fn taint_key(text: &str) -> Result<Text, BadName> {
    check_key(text).map(|()| text.into())
}

fn spacing(text: &str) -> Result<Duration, &'static str> {
    match text.parse::<f64>() {
        Ok(0.0) => Ok(Duration::ZERO),
        Ok(rate @ 0.0001..) => Ok(Duration::from_secs_f64(rate.recip())),
        _ => Err("expected a positive number, or 0 for no limit"),
    }
}

/// `:8080` is every address of both IP families, as in Go.
fn address(text: &str) -> Result<SocketAddr, String> {
    let text = if text.starts_with(':') { format!("[::]{text}") } else { text.to_owned() };
    text.to_socket_addrs().map_err(|error| error.to_string())?.next().ok_or_else(|| "no such host".to_owned())
}
