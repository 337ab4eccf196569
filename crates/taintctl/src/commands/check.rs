use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use taintctl_core::answers::check::{Accepted, Baseline, Checked, Finding, Scope, Severity, check};
use taintctl_core::api::caveats::Caveats;
use taintctl_core::api::prose::count;

use crate::Outcome;
use crate::args::{CheckArgs, CheckFormat, FailOn, Global};
use crate::config::Selection;
use crate::input::{Input, Loaded};
use crate::render::{self, Findings, Listed, Page, ci, json, text};

pub(crate) fn run(args: &CheckArgs, global: &Global) -> Result<Outcome> {
    let baseline = baseline(args.baseline.as_deref(), "check")?;
    let mut input = Input::new(global);
    let Selection { source, targets, fail_on } = Selection::of(&args.source, &args.config)?;
    input.renders_releases = args.releases || args.config.config.is_some();
    let namespace = global.namespace.as_deref();
    let mut judged = Vec::new();
    let mut findings = if targets.is_empty() {
        judged.push(input.load(&source)?);
        Findings::of(&judged[0].cluster, None, check_loaded(&judged[0], namespace))
    } else {
        let mut before = Vec::new();
        input.for_each_target(&source, &targets, |input, target, source, base| {
            judged.push(input.load_target(base.clone(), source, target)?);
            before.push(Baseline::from_iter(check_loaded(&Loaded::new(base.clone(), source), namespace).findings));
            Ok(())
        })?;
        let mut findings = of_targets(&judged, &before, namespace);
        // A config says what to check, and the rest is only what that is checked against.
        findings.listed.retain(|it| it.target.is_some() || args.config.config.is_none());
        findings
    };
    if let known @ 1.. = findings.listed.extract_if(.., |it| baseline.covers(&it.finding, it.target)).count() {
        findings.caveats.add(format!("the baseline hides {}", count(known, "finding")));
    }
    let has_read_nothing =
        text::workloads_in(&judged) == 0 && judged.iter().any(|it| it.cluster.objects().unread_releases > 0);
    if has_read_nothing {
        let advice = if input.renders_releases { "" } else { "; --releases renders those whose charts are at hand" };
        findings.caveats.add(format!("no workload was read, as no HelmRelease or Application was rendered{advice}"));
    }
    match args.output {
        CheckFormat::Text => Page::print(args.full, |page| text::check(page, &findings, &judged, &mut input))?,
        CheckFormat::Json => render::to_stdout(|out| json::check(out, &findings))?,
        CheckFormat::Sarif => render::to_stdout(|out| ci::sarif(out, &findings))?,
        CheckFormat::Github => render::to_stdout(|out| ci::github(out, &findings))?,
    }
    let fails = |severity| match args.fail_on.or(fail_on).unwrap_or(FailOn::Error) {
        FailOn::Error => severity == Severity::Error,
        FailOn::Warning => severity != Severity::Note,
        FailOn::Never => false,
    };
    let severities = findings.listed.iter().map(|it| it.finding.severity);
    Ok(Outcome::trouble_if(severities.chain(has_read_nothing.then_some(Severity::Warning)).any(fails)))
}

fn check_loaded<'a>(loaded: &'a Loaded, namespace: Option<&str>) -> Checked<'a> {
    check(&loaded.cluster, Scope { now: loaded.now, namespace })
}

/// A target has the findings on its objects, and those that were not there `before` it. Any other is listed once, if
/// no target does away with it.
fn of_targets<'a>(judged: &'a [Loaded], before: &[Baseline], namespace: Option<&str>) -> Findings<'a> {
    let (mut listed, mut caveats) = (Vec::new(), Vec::new());
    let mut left_by_all: Option<Vec<Listed<'a>>> = None;
    for (loaded, before) in judged.iter().zip(before) {
        let (cluster, target) = (&loaded.cluster, loaded.target.as_deref());
        let checked = check_loaded(loaded, namespace);
        let is_own = |it: &Finding<'_>| loaded.is_from_target(it.object) || !before.covers(it, None);
        let (own, left): (Vec<_>, Vec<_>) = checked.findings.into_iter().partition(is_own);
        listed.extend(own.into_iter().map(|finding| Listed { finding, cluster, target }));
        caveats.push((target.unwrap_or_default(), checked.caveats));
        if let Some(so_far) = &mut left_by_all {
            let left = Baseline::from_iter(left);
            so_far.retain(|it| left.covers(&it.finding, None));
        } else {
            left_by_all = Some(left.into_iter().map(|finding| Listed { finding, cluster, target: None }).collect());
        }
    }
    listed.extend(left_by_all.into_iter().flatten());
    listed.sort_by_key(|it| it.finding.severity);
    Findings { listed, caveats: Caveats::of_each(&caveats) }
}

pub(super) fn baseline(path: Option<&Path>, command: &str) -> Result<Baseline> {
    let Some(path) = path else { return Ok(Baseline::default()) };
    read_baseline(path)
        .with_context(|| format!("cannot read the baseline {}, which `{command} -o json` writes", path.display()))
}

fn read_baseline(path: &Path) -> Result<Baseline> {
    #[derive(Deserialize)]
    struct Answer {
        findings: Vec<Known>,
    }

    #[derive(Deserialize)]
    struct Known {
        rule: String,
        kind: String,
        namespace: String,
        name: String,
        severity: String,
        #[serde(default)]
        about: Vec<String>,
        target: Option<String>,
    }

    let text = std::io::read_to_string(taintctl_manifest::decoded(std::fs::File::open(path)?))?;
    let mut baseline = Baseline::default();
    for it in serde_json::from_str::<Answer>(&text)?.findings {
        let severity = Severity::ALL.into_iter().find(|known| known.name() == it.severity);
        let severity = severity.with_context(|| format!("{:?} is no severity", it.severity))?;
        baseline.accept(
            [it.rule, it.kind, it.namespace, it.name],
            Accepted { severity, about: it.about, target: it.target },
        );
    }
    Ok(baseline)
}
