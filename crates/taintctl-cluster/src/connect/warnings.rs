//! Shows each of the server's `Warning` headers once.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use http::HeaderMap;
use http::header::WARNING;

/// The controller runs for months, and a warning may name an object.
const MOST_REMEMBERED: usize = 1000;

pub(crate) struct Warnings {
    show: fn(&str),
    shown: Mutex<HashSet<String>>,
}

impl Warnings {
    pub(crate) fn new(show: Option<fn(&str)>) -> Self {
        Self { show: show.unwrap_or(|text| tracing::warn!("{text}")), shown: Mutex::default() }
    }

    pub(crate) fn show_from(&self, headers: &HeaderMap) {
        for header in headers.get_all(WARNING) {
            texts_in(&String::from_utf8_lossy(header.as_bytes())).iter().for_each(|text| self.show(text));
        }
    }

    pub(super) fn show(&self, text: &str) {
        let mut shown = self.shown.lock().unwrap_or_else(PoisonError::into_inner);
        if shown.len() > MOST_REMEMBERED {
            shown.clear();
        }
        if shown.insert(text.to_owned()) {
            (self.show)(&text.replace(char::is_control, "\u{fffd}"));
        }
    }
}

/// A header is a list of `CODE AGENT "TEXT"`, each with an optional quoted date. Kubernetes' code is 299.
fn texts_in(header: &str) -> Vec<String> {
    let (mut texts, mut rest) = (Vec::new(), header.chars());
    loop {
        let before: String = rest.by_ref().take_while(|&c| c != '"').collect();
        let mut text = String::new();
        loop {
            match rest.next() {
                None => return texts,
                Some('"') => break,
                Some('\\') => text.extend(rest.next()),
                Some(other) => text.push(other),
            }
        }
        if before.trim_start_matches([',', ' ']).starts_with("299 ") && !text.is_empty() {
            texts.push(text);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_may_hold_several_warnings() {
        let header = r#"299 - "a, \"b\" \\" "Sat, 25 Aug 2012 23:34:45 GMT", 110 cache "stale",299 - "c", 299 - "cut"#;
        assert_eq!(texts_in(header), [r#"a, "b" \"#, "c"]);
    }
}
