use anyhow::{Context, Result};
use taintctl_cluster::{Api, ConnectOptions, controller, webhook};
use taintctl_core::ops::controller::Settings;

use crate::args::{ControllerArgs, Global, WebhookArgs};
use crate::signals::Signals;
use crate::{Outcome, input};

fn start_logging() {
    tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_writer(std::io::stderr).init();
}

/// A server runs next to the API server, whose time on gzip would only delay its start.
async fn connect_unless_stopped(global: &Global, signals: &mut Signals) -> Result<Option<Api>> {
    let options = ConnectOptions { disable_compression: true, show_warning: None, ..global.connection.options() };
    tokio::select! {
        api = Api::new(&options) => Ok(Some(api?)),
        _ = signals.next() => Ok(None),
    }
}

pub(crate) fn controller(args: &ControllerArgs, global: &Global) -> Result<Outcome> {
    start_logging();
    input::runtime()?.block_on(async {
        let mut signals = Signals::new()?;
        let Some(api) = connect_unless_stopped(global, &mut signals).await? else { return Ok(Outcome::Fine) };
        let namespace = global.namespace.as_deref().unwrap_or(api.default_namespace());
        let options = controller::Options {
            settings: Settings {
                enforces: !args.observe,
                budget_patience: args.respect_pdb.then_some(args.pdb_deadline),
                spacing: args.spacing,
                ..Settings::default()
            },
            election: args.leader_elect.then(|| namespace.to_owned()),
            rolls: args.watch_rolls.then(|| namespace.to_owned()),
            metrics_address: args.metrics_addr,
            condition_rules: args.taint_on_condition.clone(),
            manages_pools: args.manage_pools,
            survival_period: args.survive_every,
        };
        controller::run(&api, &options, async { _ = signals.next().await })
            .await
            .context("cannot listen on --metrics-addr")?;
        Ok(Outcome::Fine)
    })
}

pub(crate) fn webhook(args: WebhookArgs, global: &Global) -> Result<Outcome> {
    start_logging();
    let options = webhook::Options {
        listen: args.listen,
        certificate: args.tls_cert,
        key: args.tls_key,
        metrics_address: args.metrics_addr,
        guarded_keys: args.guard_taint,
        shutdown_delay: args.shutdown_delay,
    };
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut signals = Signals::new()?;
        let Some(api) = connect_unless_stopped(global, &mut signals).await? else { return Ok(Outcome::Fine) };
        webhook::run(&api, options, async { _ = signals.next().await }).await?;
        Ok(Outcome::Fine)
    })
}
