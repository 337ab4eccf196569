use std::io::Write;

use anyhow::Result;
use taintctl_core::answers::check::{Scope, check};
use taintctl_core::answers::grid::grid;
use taintctl_core::answers::plan::Assumptions;
use taintctl_core::answers::survive::{Survival, Unit, survive};
use taintctl_core::api::prose::shell_word;
use taintctl_core::api::time::Time;
use taintctl_core::state::Cluster;

use super::plan::with_forecast;
use super::survive::threads;
use crate::args::{Global, ReportArgs, Reported};
use crate::input::{Input, Loaded};
use crate::render::{self, Forecast, html};
use crate::{Outcome, atomic};

pub(crate) fn run(args: &ReportArgs, global: &Global) -> Result<Outcome> {
    let write = |cluster: &Cluster, now: Time, forecast: Option<&Forecast<'_>>| {
        atomic::refuse_input(args.out.as_deref(), &forecast.map_or(cluster, |it| it.plan.cluster).objects().files)?;
        let namespace = global.namespace.as_deref();
        let (grid, checked) = (grid(cluster, namespace), check(cluster, Scope { now, namespace }));
        let assumptions = forecast.map_or_else(|| Assumptions::about(cluster, now), |it| it.assumptions);
        let (survival, command) = (losses(cluster, namespace, assumptions), command());
        let report = html::Report { cluster, now, namespace, grid, checked, survival, command, forecast };
        let page = |out: &mut dyn Write| html::write(out, &report);
        match &args.out {
            Some(path) => atomic::write(path, page)?,
            None => render::to_stdout(page)?,
        }
        Ok(Outcome::Fine)
    };
    match &args.also {
        None => {
            let Loaded { cluster, now, .. } = Input::new(global).load(&args.source)?;
            write(&cluster, now, None)
        }
        Some(Reported::Plan(change)) => {
            let source = args.source.and(&change.forecast().question.source);
            with_forecast(change, &source, global, |cluster, now, forecast, _| write(cluster, now, Some(forecast)))
        }
    }
}

/// Of each zone and pool. A plan still borrows the cluster, so they are played on a copy, whose ids are the same.
fn losses(cluster: &Cluster, namespace: Option<&str>, assumptions: Assumptions) -> Option<Survival> {
    if cluster.objects().pods.is_empty() {
        return None;
    }
    let mut copy = Cluster::new(cluster.to_inventory());

    let mut survival = survive(&mut copy, &Unit::zones_and_pools(&cluster.fleet), namespace, assumptions, threads());
    survival.find_remedies(&mut copy);
    Some(survival)
}

/// A page is passed around, so the flags that can hold a credential lose their values.
fn command() -> String {
    const SECRET: [&str; 4] = ["--token", "--server", "-s", "--exec"];
    let (mut words, mut is_secret) = (vec!["taintctl".to_owned()], false);
    for word in std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()) {
        let joined = SECRET.iter().find(|&&flag| {
            word != flag && (word.starts_with(&format!("{flag}=")) || (flag == "-s" && word.starts_with(flag)))
        });
        words.push(match joined {
            _ if is_secret => "...".to_owned(),
            Some(flag) => format!("{flag}=..."),
            None => shell_word(&word),
        });
        is_secret = SECRET.contains(&word.as_str());
    }
    words.join(" ")
}
