//! Who runs this process, and how it reaches the cluster.

use std::future::pending;
use std::hash::{BuildHasher, RandomState};

use anyhow::Result;
use taintctl_cluster::{Api, Error, execute};
use taintctl_core::ops::{HostAnswer, HostCall, Procedure};

use crate::args::{Global, RollCommand};

/// The first answer sets the clock, and an absent server is told of at once.
pub(super) async fn connect(command: &RollCommand, global: &Global) -> Result<Api> {
    let mut api = Api::new(&global.connection.options()).await?;
    api.field_manager = command.field_manager.clone();
    api.check_reachable().await?;
    Ok(api)
}

/// Runs a procedure that makes one report. Ctrl-C ends the process, as there is nothing to tidy up.
pub(super) async fn answer_of<T>(
    api: &Api,
    procedure: Procedure<T>,
    host: impl AsyncFn(HostCall) -> Result<HostAnswer, Error>,
) -> T {
    let mut answer = None;
    execute(api, procedure, |_, reports| answer = reports.into_iter().next().or(answer.take()), host, pending()).await;
    answer.expect("the procedure makes one report")
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Who and where this process is, for whoever finds its Lease.
pub(super) fn holder() -> String {
    let user = variable("USER").unwrap_or_else(|| "taintctl".to_owned());
    let host = variable("HOSTNAME").or_else(host_name).map(|host| format!("@{host}")).unwrap_or_default();
    format!("{user}{host} (process {}, {:08x})", std::process::id(), RandomState::new().hash_one(()) as u32)
}

#[cfg(unix)]
fn host_name() -> Option<String> {
    rustix::system::uname().nodename().to_str().ok().map(str::to_owned)
}

#[cfg(not(unix))]
fn host_name() -> Option<String> {
    variable("COMPUTERNAME")
}
