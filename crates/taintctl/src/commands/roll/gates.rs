//! Asks a roll's gates.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use taintctl_cluster::gates::{ObjectGate, Prometheus};
use taintctl_cluster::{Api, Error};
use taintctl_core::ops::{Exit, GateAnswer};

use crate::args::{GateArg, SteeringArgs};
use crate::maintenance;

/// Of what a gate's command prints.
const MOST_LINES: usize = 20;

enum Gate<'a> {
    Command(&'a str),
    Object(Box<ObjectGate>),
    Query(&'a str),
}

#[derive(Default)]
pub(super) struct Gates<'a> {
    all: Vec<Gate<'a>>,
    prometheus: Option<Prometheus>,
    /// What each command printed when it was last asked.
    last_output: RefCell<HashMap<usize, Vec<String>>>,
}

impl<'a> Gates<'a> {
    /// It runs no command, and fails for an object or a query that is mistyped.
    pub(super) async fn new(api: &Api, args: &'a SteeringArgs, namespace: &str) -> Result<Self> {
        let mut gates = Self { prometheus: args.prometheus().map(Prometheus::new).transpose()?, ..Self::default() };
        for (name, gate) in args.gates() {
            let gate = match gate {
                GateArg::Command(script) => Ok(Gate::Command(script)),
                GateArg::Object(spec) => ObjectGate::find(api, spec, namespace).await.map(Box::new).map(Gate::Object),
                GateArg::Query(query) => gates.prometheus().check(query).await.map(|()| Gate::Query(query)),
            };
            gates.all.push(gate.context(name)?);
        }
        Ok(gates)
    }

    fn prometheus(&self) -> &Prometheus {
        self.prometheus.as_ref().expect("--gate-query requires --prometheus")
    }

    /// A command's output is shown when it changes. It is no part of the answer, which is stored.
    pub(super) async fn ask(
        &self,
        index: usize,
        node: &str,
        limit: Duration,
        show: impl Fn(&str),
    ) -> Result<GateAnswer, Error> {
        let script = match &self.all[index] {
            Gate::Command(script) => script,
            Gate::Object(object) => return object.ask().await,
            Gate::Query(query) => return self.prometheus().ask(query).await,
        };
        let (sender, lines) = mpsc::sync_channel(MOST_LINES);
        let exit = maintenance::ask(script, node, limit, move |text| _ = sender.try_send(text.to_owned())).await;
        let output = Vec::from_iter(lines.try_iter());
        if self.last_output.borrow_mut().insert(index, output.clone()).as_ref() != Some(&output) {
            output.iter().for_each(|text| show(&format!("gate | {text}")));
        }
        Ok(match exit.map_err(|error| Error::Config(error.to_string()))? {
            Exit::Code(0) => GateAnswer::Open,
            other => GateAnswer::Closed(other.to_string()),
        })
    }
}
