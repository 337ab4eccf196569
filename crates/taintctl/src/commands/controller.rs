use anyhow::{Context, Result};
use taintctl_cluster::{Api, ConnectOptions, controller};
use taintctl_core::controller::Settings;

use crate::args::{ControllerArgs, Global};
use crate::signals::Signals;
use crate::{Outcome, input};

pub(crate) fn run(args: &ControllerArgs, global: &Global) -> Result<Outcome> {
    tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_writer(std::io::stderr).init();
    input::runtime()?.block_on(async {
        let mut signals = Signals::new()?;
        // It runs next to the API server, whose time on gzip would delay the first eviction.
        let api = Api::new(&ConnectOptions { disable_compression: true, ..global.connection.options() }).await?;
        let options = controller::Options {
            settings: Settings {
                enforces: !args.observe,
                budget_patience: args.respect_pdb.then_some(args.pdb_deadline),
                spacing: args.spacing,
                ..Settings::default()
            },
            election: args
                .leader_elect
                .then(|| global.namespace.as_deref().unwrap_or(api.default_namespace()).to_owned()),
            metrics_address: args.metrics_addr,
            condition_rules: args.taint_on_condition.clone(),
        };
        controller::run(&api, &options, async { _ = signals.next().await })
            .await
            .context("cannot listen on --metrics-addr")?;
        Ok(Outcome::Fine)
    })
}
