//! Why a manifest in a folder may be broken without anything being wrong.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use taintctl_core::api::{AutoscalerStatus, Kind};

use crate::fault::Fault;
use crate::source::decoded;

pub(crate) enum Excuse {
    /// It breaks where Ansible or some other tool is to fill it in.
    Template,
    /// It breaks where a support bundle's redactor has been, and has only kinds that no rule reads.
    Redacted,
}

/// `None` if it is an error.
pub(crate) fn excuse_for(path: &Path, fault: &Fault) -> Option<Excuse> {
    let lines = BufReader::new(decoded(File::open(path).ok()?)).split(b'\n');
    // The kinds of the objects are those that stand furthest to the left.
    let (mut outermost, mut is_redacted) = ((usize::MAX, false), false);
    for (line, number) in lines.zip(1..) {
        let line = String::from_utf8_lossy(&line.ok()?).into_owned();
        let is_at_fault = fault.line == Some(number);
        let is_control = line.trim_start().starts_with("{%") && (is_at_fault || fault.line == Some(number + 1));
        if is_control || (is_at_fault && has_blank(&line)) {
            return Some(Excuse::Template);
        }
        is_redacted |= is_at_fault && line.contains("***");
        for (column, kind) in kinds_in(&line).filter(|(_, kind)| !kind.ends_with("List")) {
            outermost = match column.cmp(&outermost.0) {
                std::cmp::Ordering::Less => (column, is_read(kind)),
                std::cmp::Ordering::Equal => (column, outermost.1 || is_read(kind)),
                std::cmp::Ordering::Greater => outermost,
            };
        }
        if line.contains(AutoscalerStatus::NAME)
            || kinds_in(&line).any(|(_, kind)| kind.strip_suffix("List").is_some_and(is_read))
        {
            outermost = (0, true);
        }
    }
    (is_redacted && matches!(outermost, (..usize::MAX, false))).then_some(Excuse::Redacted)
}

/// Whether the line or its value begins with `{{`, or is nothing but one in quotes.
fn has_blank(line: &str) -> bool {
    let content = line.trim_start_matches([' ', '-']).trim_end();
    let value = content.split_once(": ").map_or(content, |(_, value)| value.trim_start());
    let is_quoted_blank = ['"', '\''].iter().any(|&quote| {
        value
            .strip_prefix(quote)
            .and_then(|it| it.strip_suffix(quote))
            .is_some_and(|it| it.starts_with("{{") && it.ends_with("}}"))
    });
    content.starts_with("{{") || value.starts_with("{{") || is_quoted_blank
}

/// Each with the indentation of its line, where a list's dash counts as space.
fn kinds_in(line: &str) -> impl Iterator<Item = (usize, &str)> {
    let column = line.len() - line.trim_start_matches([' ', '-']).len();
    let values =
        line.split("kind").skip(1).filter_map(|rest| rest.trim_start_matches(['"', '\'', ' ']).strip_prefix(':'));
    values.filter_map(move |value| {
        Some((column, value.split(|it: char| !it.is_alphanumeric()).find(|word| !word.is_empty())?))
    })
}

fn is_read(kind: &str) -> bool {
    Kind::all().any(|it| it != Kind::AutoscalerStatus && it.name().eq_ignore_ascii_case(kind))
}
