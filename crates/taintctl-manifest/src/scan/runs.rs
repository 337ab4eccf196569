//! Decodes a run of objects on every core.
//!
//! Finding where each object begins would cost half as much as decoding it. So each worker starts at a guess, and its
//! work counts only if the worker before it ends on exactly that byte. A wrong guess costs time and never an answer.

use rayon::prelude::*;
use serde::de::IgnoredAny;

use crate::decode::{Decoder, Found, Next};
use crate::fault::count_lines;
use crate::json::{Members, Stop};

const SHARE_BYTES: usize = 64 << 10;

pub(super) struct Run {
    pub(super) found: Vec<Found>,
    pub(super) end: usize,
    /// The line at `end`.
    pub(super) line: u32,
    /// Why it ended before a `{`, if it did. `Ok` is a list.
    pub(super) halted: Option<Result<(), Stop>>,
}

/// Decodes the objects that begin in the first share of `text`.
pub(super) fn one_share(decoder: &Decoder<'_>, text: &str, line: u32) -> Run {
    run(decoder, text, 0, SHARE_BYTES, line)
}

/// Decodes objects from the start of `text` until it ends or something else comes.
pub(super) fn all_shares(decoder: &Decoder<'_>, text: &str, line: u32) -> Run {
    let mut starts = vec![(0, line)];
    while let Some(&(last, line)) = starts.last()
        && let Some(next) = guess_start(text, last + SHARE_BYTES)
    {
        starts.push((next, line.saturating_add(count_lines(&text[last..next]))));
    }
    let end_of = |share: usize| starts.get(share + 1).map_or(text.len(), |&(next, _)| next);
    let shares = starts.par_iter().enumerate().with_max_len(1);
    let runs: Vec<_> = shares.map(|(share, &(start, line))| run(decoder, text, start, end_of(share), line)).collect();

    let mut whole = Run { found: Vec::new(), end: 0, line, halted: None };
    for (mut run, (start, _)) in runs.into_iter().zip(starts) {
        if whole.end != start || whole.halted.is_some() {
            break;
        }
        whole.found.append(&mut run.found);
        whole = Run { found: whole.found, ..run };
    }
    whole
}

fn run(decoder: &Decoder<'_>, text: &str, start: usize, limit: usize, line: u32) -> Run {
    let mut run = Run { found: Vec::new(), end: start, line, halted: None };
    let mut likely = decoder.listed_kind();
    while run.end < limit && text[run.end..].starts_with('{') {
        match decoder.next(&text[run.end..], run.line, &mut likely) {
            Ok(Next::Object(found, length)) => {
                run.found.push(found);
                let rest = text[run.end + length..].trim_start_matches([' ', '\t', '\r', '\n', ',']);
                let end = text.len() - rest.len();
                (run.end, run.line) = (end, run.line.saturating_add(count_lines(&text[run.end..end])));
            }
            Ok(Next::List) => return Run { halted: Some(Ok(())), ..run },
            Err(stop) => return Run { halted: Some(Err(stop)), ..run },
        }
    }
    run
}

/// The first place from `from` on where one object seems to end and another, with metadata, to begin.
fn guess_start(text: &str, from: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    let follows_object = |at: usize| {
        let before = bytes[..at].trim_ascii_end();
        before.strip_suffix(b",").unwrap_or(before).trim_ascii_end().ends_with(b"}")
    };
    let braces = memchr::memchr_iter(b'{', bytes.get(from..)?).map(|offset| from + offset);
    braces.filter(|&at| follows_object(at)).find(|&at| has_metadata(&text[at..]).unwrap_or(false))
}

fn has_metadata(text: &str) -> Result<bool, Stop> {
    let mut members = Members::new(text);
    loop {
        match members.key()?.as_deref() {
            Some("apiVersion" | "kind") => drop(members.value::<IgnoredAny>()?),
            key => return Ok(key == Some("metadata")),
        }
    }
}
