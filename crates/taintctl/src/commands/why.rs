use anyhow::{Result, bail};
use taintctl_core::answers::plan::Assumptions;
use taintctl_core::answers::why::{Focus, why};
use taintctl_core::api::Kind;

use super::explain::{find_workload, kind_and_name, not_found};
use super::plan::find_node;
use crate::Outcome;
use crate::args::{Format, Global, WhyArgs};
use crate::input::{Input, Loaded};
use crate::render::{self, Page, json, text};

pub(crate) fn run(args: &WhyArgs, global: &Global) -> Result<Outcome> {
    let object = (!args.object.is_empty()).then(|| kind_and_name(&args.object)).transpose()?;
    let mut input = Input::new(global);
    input.keep_evidence(object.as_ref().map_or("", |(_, name)| name));
    let Loaded { mut cluster, now, .. } = input.load(&args.question.source)?;
    let evidence = input.reader.evidence.take().unwrap_or_default();
    let namespace = input.namespace.as_str();
    let node;
    let focus = match &object {
        None => Focus::All { namespace: global.namespace.as_deref() },
        Some((Kind::Node, name)) => {
            node = [find_node(&cluster.fleet, name)?];
            Focus::Nodes(&node)
        }
        Some((Kind::Pod, name)) => Focus::Pod(
            cluster.find_pod(namespace, name).ok_or_else(|| not_found(&cluster, Kind::Pod, namespace, name))?,
        ),
        Some((Kind::Budget, name)) => {
            bail!("a PDB is never stuck itself: `taintctl explain pdb/{name}` shows what it holds")
        }
        Some((kind, name)) => Focus::Workload(find_workload(&cluster, *kind, namespace, name)?),
    };
    let assumptions = Assumptions::about(&cluster, now);
    let mut answer = why(&mut cluster, &evidence, focus, assumptions);
    answer.find_remedies(&cluster, &evidence);
    let asked = object.map(|(kind, name)| format!("{kind} {name}"));
    match args.question.output {
        Format::Json => render::to_stdout(|out| json::why(out, &answer))?,
        Format::Text => Page::print(args.question.full, |page| text::why(page, &answer, asked.as_deref()))?,
    }
    Ok(Outcome::Fine)
}
