//! The gates, hooks and times of `roll` and `plan roll`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;
use jiff::tz::TimeZone;
use taintctl_cluster::gates::{ObjectGateSpec, PrometheusOptions};
use taintctl_core::Text;
use taintctl_core::api::hours::{ClockRange, Hours};
use taintctl_core::ops::Question;
use taintctl_core::ops::roll::{Commands, Steering};

use super::host::HostArgs;
use super::values;

pub(super) const GATES: &str = "Gates and hooks";
pub(super) const TIMES: &str = "When and how fast";

#[derive(Args)]
pub(crate) struct SteeringArgs {
    /// Must exit 0 before each node, and after the last
    #[arg(long, value_name = "COMMAND", help_heading = GATES)]
    gate: Vec<String>,
    /// The same for [NAMESPACE/]KIND/NAME:FOR, as in kubectl wait
    #[arg(long, value_name = "OBJECT:FOR", help_heading = GATES)]
    gate_object: Vec<ObjectGateSpec>,
    /// Holds the roll while it gives any result, or fails
    #[arg(long, value_name = "PROMQL", requires = "prometheus", help_heading = GATES)]
    gate_query: Vec<String>,
    /// The server to ask, with USER:PASSWORD@ if it needs them
    #[arg(long, value_name = "URL", requires = "gate_query", help_heading = GATES)]
    prometheus: Option<String>,
    /// A file with its bearer token
    #[arg(long, value_name = "FILE", requires = "prometheus", help_heading = GATES)]
    prometheus_token: Option<PathBuf>,
    /// A file with its authority's certificate
    #[arg(long, value_name = "FILE", requires = "prometheus", help_heading = GATES)]
    prometheus_ca: Option<PathBuf>,
    /// Stop once the gates have held this long
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = values::positive_duration, help_heading = GATES)]
    gate_timeout: Duration,
    /// Run this before a node's cordon
    #[arg(long, value_name = "COMMAND", help_heading = GATES)]
    pub(crate) before: Option<String>,
    /// Run this however a node's turn ends, with $RESULT
    #[arg(long, value_name = "COMMAND", help_heading = GATES)]
    pub(crate) after: Option<String>,
    /// Exits 0 if a node needs the roll, and 1 if not
    #[arg(long, value_name = "COMMAND", help_heading = GATES)]
    pub(crate) only_if: Option<String>,
    /// The canaries must then stay healthy this long
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = TIMES)]
    pub(super) soak: Option<Duration>,
    /// After the cordon, give Jobs this long to end
    #[arg(long, value_name = "DURATION", value_parser = values::duration, help_heading = TIMES)]
    wait_for_jobs: Option<Duration>,
    /// Start no node that would not be back within this time
    #[arg(long, value_name = "DURATION", value_parser = values::positive_duration, help_heading = TIMES)]
    window: Option<Duration>,
    /// The same by the clock, such as 22:00-04:00
    #[arg(long, value_name = "HH:MM-HH:MM", help_heading = TIMES)]
    between: Option<ClockRange>,
    /// Such as Europe/Berlin [default: this machine's]
    #[arg(long, value_name = "ZONE", requires = "between", value_parser = time_zone, help_heading = TIMES)]
    time_zone: Option<TimeZone>,
}

pub(crate) enum GateArg<'a> {
    Command(&'a str),
    Object(&'a ObjectGateSpec),
    Query(&'a str),
}

impl SteeringArgs {
    /// With their names. That of a command is only its number, as it can hold secrets.
    pub(crate) fn gates(&self) -> impl Iterator<Item = (Text, GateArg<'_>)> {
        let number = |index: usize| if self.gate.len() > 1 { format!(" #{}", index + 1) } else { String::new() };
        let commands = self
            .gate
            .iter()
            .enumerate()
            .map(move |(index, it)| (format!("--gate{}", number(index)), GateArg::Command(it)));
        let objects = self.gate_object.iter().map(|it| (format!("--gate-object {it}"), GateArg::Object(it)));
        let queries = self.gate_query.iter().map(|it| (format!("--gate-query {it}"), GateArg::Query(it)));
        commands.chain(objects).chain(queries).map(|(name, gate)| (name.into(), gate))
    }

    /// Each with its flag.
    pub(crate) fn commands(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let single = [("--before", &self.before), ("--after", &self.after), ("--only-if", &self.only_if)];
        let single = single.into_iter().filter_map(|(flag, command)| Some((flag, command.as_deref()?)));
        self.gate.iter().map(|command| ("--gate", command.as_str())).chain(single)
    }

    pub(crate) fn prometheus(&self) -> Option<PrometheusOptions> {
        let (token_file, authority_file) = (self.prometheus_token.clone(), self.prometheus_ca.clone());
        Some(PrometheusOptions { url: self.prometheus.clone()?, token_file, authority_file })
    }

    pub(super) fn steering(&self, exec: Option<&str>, host: &HostArgs) -> Result<Steering> {
        // An unset variable would make a gate that is always open.
        for (flag, text) in self
            .commands()
            .chain(host.commands())
            .chain(self.gate_query.iter().map(|query| ("--gate-query", query.as_str())))
        {
            ensure!(!text.trim().is_empty(), "{flag} is empty");
        }
        let fingerprint = |command: &Option<String>| command.as_deref().map(Commands::fingerprint);
        let questions = [
            (Question::OnlyIf, self.only_if.is_some()),
            (Question::OnlyIfOnHost, host.only_if_on_host.is_some()),
            (Question::RebootRequired, host.if_reboot_required),
            (Question::HostTrial, host.has_work() && !host.has_question()),
        ];
        Ok(Steering {
            gates: self.gates().map(|(name, _)| name).collect(),
            gate_timeout: self.gate_timeout,
            commands: Commands {
                exec: exec.map(Commands::fingerprint),
                exec_on_host: fingerprint(&host.exec_on_host),
                before: fingerprint(&self.before),
                after: fingerprint(&self.after),
                only_if: fingerprint(&self.only_if),
            },
            soak: self.soak.unwrap_or_default(),
            wait_for_jobs: self.wait_for_jobs.filter(|time| !time.is_zero()),
            window: self.window,
            hours: self.between.map(|range| self.zone().map(|zone| Hours { range, zone })).transpose()?,
            questions: questions.into_iter().filter(|&(_, is_asked)| is_asked).map(|(question, _)| question).collect(),
            ..Steering::default()
        })
    }

    /// A container has no zone of its own, and is in UTC.
    fn zone(&self) -> Result<TimeZone> {
        match (self.time_zone.clone().map_or_else(TimeZone::try_system, Ok), std::env::var("TZ")) {
            (Ok(zone), _) => Ok(zone),
            (Err(_), Ok(name)) => bail!("TZ={name} is no known time zone: pass --time-zone"),
            (Err(_), Err(_)) => Ok(TimeZone::UTC),
        }
    }
}

fn time_zone(name: &str) -> Result<TimeZone, &'static str> {
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or("expected a zone such as Europe/Berlin or UTC")
}
