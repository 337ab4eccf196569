use std::collections::BTreeMap;

use taintctl_core::answers::check::Severity;
use taintctl_core::api::prose::{count, list};

use crate::input::{Input, Loaded};
use crate::render::page::{ASIDE, BAD, FAINT, GOOD, PLAIN, RISKY, STRONG, printable};
use crate::render::{Findings, Listed, Page};

const FINDINGS_PER_RULE: usize = 20;

pub(crate) fn check(page: &mut Page, findings: &Findings<'_>, judged: &[Loaded], input: &mut Input<'_>) {
    let mut seen = BTreeMap::new();
    for it in &findings.listed {
        let so_far = seen.entry((it.finding.severity, it.finding.rule)).or_insert(0);
        *so_far += 1;
        if *so_far <= page.most(FINDINGS_PER_RULE) {
            finding(page, it, input);
        }
    }
    for (&(severity, rule), &total) in &seen {
        if let hidden @ 1.. = total.saturating_sub(page.most(FINDINGS_PER_RULE)) {
            let hidden = count(hidden, &format!("more {rule} {}", severity.name()));
            page.heading(FAINT, &format!("... and {hidden}; --full shows all"));
        }
    }
    page.caveats(&findings.caveats);

    let of = |severity| findings.listed.iter().filter(|it| it.finding.severity == severity).count();
    let found = Severity::ALL.into_iter().filter(|&severity| of(severity) > 0);
    let found = list(found.map(|severity| count(of(severity), severity.name())));
    let read = extent(judged);
    let unread = judged.iter().map(|it| it.cluster.objects().unread_releases).sum();
    let style =
        findings.listed.first().map_or(if unread > 0 { RISKY } else { GOOD }, |worst| style_of(worst.finding.severity));
    let found = if found.is_empty() { "No findings" } else { &found };
    let last = match (unread, workloads_in(judged)) {
        (0, _) => format!("{found} in {read}."),
        (_, 0) => format!("{found}, but no workload was read: {} not rendered.", releases_were(unread)),
        _ => format!("{found} in {read}; {} not rendered.", releases_were(unread)),
    };
    page.blank();
    page.paragraph((PLAIN, ""), style, last);
}

fn releases_were(number: usize) -> String {
    format!("{} {}", count(number, "release"), if number == 1 { "was" } else { "were" })
}

pub(crate) fn workloads_in(judged: &[Loaded]) -> usize {
    let workloads = |it: &Loaded| {
        let heads = it.cluster.families().iter().filter_map(|family| family.head);
        heads.filter(|&head| it.target.is_none() || it.is_from_target(&it.cluster[head].meta)).count()
    };
    judged.iter().map(workloads).sum()
}

/// What was checked.
fn extent(judged: &[Loaded]) -> String {
    let workloads = count(workloads_in(judged), "workload");
    match judged {
        [Loaded { cluster, .. }] => {
            list([count(cluster.fleet.len(), "node"), workloads, count(cluster.objects().pods.len(), "pod")])
        }
        _ => format!("{} with {workloads}", count(judged.len(), "target")),
    }
}

fn style_of(severity: Severity) -> anstyle::Style {
    match severity {
        Severity::Error => BAD,
        Severity::Warning => RISKY,
        Severity::Note => ASIDE,
    }
}

fn finding(page: &mut Page, listed: &Listed<'_>, input: &mut Input<'_>) {
    let it = &listed.finding;
    let style = style_of(it.severity);
    page.blank();
    page.line(&[
        (style, &format!("{}[{}]", it.severity.name(), it.rule)),
        (STRONG, &format!(": {}", listed.subject())),
    ]);

    let number = it.origin.line.to_string();
    let margin = " ".repeat(number.len());
    if let Some(file) = listed.file() {
        page.line(&[(FAINT, &format!("{margin}--> ")), (PLAIN, &format!("{file}:{number}"))]);
        if let Some(source) = input.line(file, it.origin.line) {
            let room = page.width.saturating_sub(margin.len() + " | ".len());
            let source: String = printable(source.trim_end()).chars().take(room).collect();
            let content = source.trim_start();
            let marks = format!("{}{}", &source[..source.len() - content.len()], "^".repeat(content.chars().count()));
            page.line(&[(FAINT, &format!("{number} | ")), (PLAIN, &source)]);
            page.line(&[(FAINT, &format!("{margin} | ")), (style, &marks)]);
        }
    }
    page.paragraph((FAINT, &format!("{margin} = ")), PLAIN, &it.message);
    for (index, line) in it.fix.lines().enumerate() {
        let lead = if index == 0 { format!("{margin} = fix: ") } else { format!("{margin}   ") };
        // A line to paste must stay one line.
        match line.starts_with(' ') {
            true => page.line(&[(PLAIN, &lead), (STRONG, line)]),
            false if line.starts_with("taintctl ") => page.line(&[(GOOD, &lead), (STRONG, line)]),
            false => page.paragraph((GOOD, &lead), PLAIN, line),
        }
    }
}
