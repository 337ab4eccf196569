//! Chains of causes. Symptoms that share a cause are one entry.

use std::collections::BTreeMap;

use taintctl_core::answers::why::{Link, Stuck, Why};
use taintctl_core::api::prose::{count, sample, shell_word};

use crate::render::Page;
use crate::render::page::{BAD, FAINT, GOOD, PLAIN, STRONG, printable};

const CAUSES: usize = 10;
const OTHERS: usize = 4;

/// Replicas that are stuck in one way have one cause, though each is its own last link.
fn cause(stuck: &Stuck) -> (String, &str) {
    let circle = stuck.circle.and_then(|place| stuck.chain[place..].iter().min_by_key(|it| it.subject.to_string()));
    let link = circle.unwrap_or(&stuck.chain[stuck.chain.len() - 1]);
    match (&circle, &*link.subject.kind) {
        (Some(_), _) => (link.subject.to_string(), ""),
        (None, "Pod") => (String::new(), link.cause.as_ref().unwrap_or(&link.message)),
        (None, _) => (link.subject.to_string(), &link.message),
    }
}

pub(crate) fn why(page: &mut Page, answer: &Why, asked: Option<&str>) {
    let mut by_cause: BTreeMap<_, Vec<&Stuck>> = BTreeMap::new();
    answer.stuck.iter().for_each(|stuck| by_cause.entry(cause(stuck)).or_default().push(stuck));
    let mut groups = Vec::from_iter(by_cause.into_values());
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    match (answer.stuck.len(), asked) {
        (0, Some(asked)) => page.paragraph((PLAIN, ""), GOOD, format_args!("{asked} is not stuck.")),
        (0, None) => page.paragraph((PLAIN, ""), GOOD, "Nothing is stuck."),
        (1, _) => page.paragraph((PLAIN, ""), BAD, format_args!("{} is stuck.", answer.stuck[0].chain[0].subject)),
        (many, _) => {
            page.paragraph(
                (PLAIN, ""),
                BAD,
                format_args!("{many} objects are stuck, for {}.", count(groups.len(), "cause")),
            );
        }
    }
    page.some(&groups, CAUSES, |page, shown| shown.iter().for_each(|group| entry(page, group)));
    page.caveats(&answer.caveats);
}

fn entry(page: &mut Page, group: &[&Stuck]) {
    // Of like pods, the last is the one that needs the most.
    let Some(longest) = group.iter().max_by_key(|it| (it.chain.len(), !it.remedies.is_empty())) else { return };
    page.blank();
    for (place, Link { subject, message, .. }) in longest.chain.iter().enumerate() {
        page.paragraph((FAINT, if place == 0 { "" } else { "-> " }), STRONG, subject);
        page.indented(if place == 0 { 2 } else { 5 }, message);
    }
    let symptoms = group.iter().map(|stuck| &stuck.chain[0].subject);
    let others = Vec::from_iter(symptoms.filter(|&it| longest.chain.iter().all(|link| link.subject != *it)));
    if !others.is_empty() {
        page.paragraph((FAINT, "  the same holds: "), PLAIN, sample(others, page.most(OTHERS)));
    }
    for (number, remedy) in longest.remedies.iter().enumerate() {
        page.paragraph((GOOD, if number == 0 { "  fix: " } else { "   or: " }), PLAIN, &remedy.message);
        remedy.command.iter().for_each(|command| page.line(&[(PLAIN, "         "), (STRONG, command)]));
    }
    if let unhelped @ 1.. = group.iter().filter(|it| it.remedies.is_empty() && !longest.remedies.is_empty()).count() {
        page.paragraph(
            (PLAIN, "  "),
            FAINT,
            format_args!("No single change that was tried frees {unhelped} of these."),
        );
    }
}

/// For a node whose drain is under way.
pub(crate) fn chain_for_log(stuck: &Stuck) -> String {
    let node = &stuck.chain[0].subject.name;
    let links = stuck.chain.iter().map(|Link { subject, message, .. }| format!("  {subject}: {message}"));
    let lead = format!("node/{node} is stuck; `taintctl why node/{}` has remedies", shell_word(node));
    Vec::from_iter([lead].into_iter().chain(links).map(|line| printable(&line).into_owned())).join("\n")
}
