use anyhow::Result;
use taintctl_core::check::{Scope, Severity, check};

use crate::Outcome;
use crate::args::{CheckArgs, FailOn, Format, Global};
use crate::input::{Input, Loaded};
use crate::render::{self, Page, json, text};

pub(crate) fn run(args: &CheckArgs, global: &Global) -> Result<Outcome> {
    let mut input = Input::new(global);
    let Loaded { cluster, now } = input.load(&args.question)?;
    let checked = check(&cluster, Scope { now, namespace: global.namespace.as_deref() });
    match args.question.output {
        Format::Json => render::to_stdout(|out| json::check(out, &cluster, &checked))?,
        Format::Text => Page::print(args.question.full, |page| text::check(page, &cluster, &checked, &mut input))?,
    }
    let fails = |severity| match args.fail_on {
        FailOn::Error => severity == Severity::Error,
        FailOn::Warning => severity != Severity::Note,
        FailOn::Never => false,
    };
    Ok(Outcome::trouble_if(checked.findings.iter().any(|finding| fails(finding.severity))))
}
