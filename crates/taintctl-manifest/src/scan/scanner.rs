//! Follows the lists that a stream of JSON opens and closes, and hands on the objects in them.

use std::io::Read;

use serde_json::value::RawValue;

use super::deferred::Deferred;
use super::runs;
use super::window::Window;
use crate::convert::Context;
use crate::decode::{Decoder, Found, Next, Skip};
use crate::fault::Fault;
use crate::json::{Members, Stop, TypeName, head};
use crate::limits::LIST_DEPTH;
use crate::logs::{DUMP_END, LOGS_END, LOGS_START};

struct List {
    /// `None` for a bare array.
    name: Option<TypeName>,
    metadata: Option<Box<RawValue>>,
    deferred: Option<Deferred>,
}

struct Scanner<'a, R, F> {
    window: Window<R>,
    context: &'a Context<'a>,
    lists: Vec<List>,
    /// Whether the last run of objects went on to the end of its text, so that a long one is likely to follow.
    in_long_run: bool,
    sink: F,
}

/// Hands everything in `json` to `sink`, in order, and stops at the first syntax error.
pub(crate) fn scan(json: impl Read + Send, context: &Context<'_>, sink: impl FnMut(Found)) -> Result<(), Fault> {
    let mut scanner = Scanner { window: Window::new(json), context, lists: Vec::new(), in_long_run: false, sink };
    while let Some(next) = scanner.peek()? {
        match next {
            '{' => scanner.objects()?,
            '[' => scanner.open(List { name: None, metadata: None, deferred: None }, 1)?,
            ']' if !scanner.lists.is_empty() => scanner.close()?,
            '=' if scanner.lists.is_empty() => scanner.skip_logs()?,
            'C' if scanner.lists.is_empty() => scanner.skip_dump_end()?,
            _ => scanner.scalar()?,
        }
    }
    if scanner.lists.is_empty() { Ok(()) } else { Err(scanner.cut_short()) }
}

impl<R: Read + Send, F: FnMut(Found)> Scanner<'_, R, F> {
    fn peek(&mut self) -> Result<Option<char>, Fault> {
        loop {
            let text = self.window.text();
            let rest = text.trim_start_matches([' ', '\t', '\r', '\n', ',', '\u{feff}']);
            let next = rest.chars().next();
            self.window.skip(text.len() - rest.len());
            if next.is_some() || !self.window.extend()? {
                return Ok(next);
            }
        }
    }

    fn cut_short(&self) -> Fault {
        let last_line = self.window.line.saturating_add(crate::fault::count_lines(self.window.text().trim_end()));
        Fault::at(last_line, "it ends in the middle of a JSON value; was it cut off?")
    }

    /// Gets more text after a parse that ran out of it.
    fn recover(&mut self, stop: Stop) -> Result<(), Fault> {
        match stop {
            Stop::Short if self.window.extend()? => Ok(()),
            Stop::Short => Err(self.cut_short()),
            Stop::Broken(fault) => {
                Err(Fault::at(self.window.line.saturating_add(fault.line.unwrap_or(0)), fault.cause))
            }
        }
    }

    fn objects(&mut self) -> Result<(), Fault> {
        let (decoder, line) = (self.decoder(), self.window.line);
        let run = match self.in_long_run {
            true => self.window.overlap(|text| runs::all_shares(&decoder, text, line)),
            false => runs::one_share(&decoder, self.window.text(), line),
        };
        self.window.skip_to(run.end, run.line);
        self.in_long_run = !matches!(run.halted, Some(Ok(()))) && !self.window.text().starts_with(']');
        for found in run.found {
            match (found, self.lists.last_mut()) {
                (Found::Kindless { line, text }, Some(List { name: Some(_), deferred, .. })) => {
                    deferred.get_or_insert_with(Deferred::new).push(line, &text)?;
                }
                (found, _) => (self.sink)(found),
            }
        }
        match run.halted {
            None => Ok(()),
            Some(Err(stop)) => self.recover(stop),
            Some(Ok(())) => match head(self.window.text()) {
                Ok(head) => {
                    let list =
                        List { metadata: head.metadata.map(ToOwned::to_owned), name: Some(head.name), deferred: None };
                    self.open(list, head.length)
                }
                Err(stop) => self.recover(stop),
            },
        }
    }

    fn decoder<'c>(&self) -> Decoder<'c>
    where
        Self: 'c,
    {
        Decoder::new(self.context, self.lists.last().and_then(|list| list.name.as_ref()))
    }

    fn open(&mut self, list: List, length: usize) -> Result<(), Fault> {
        if self.lists.len() == LIST_DEPTH {
            return Err(Fault::at(self.window.line, format!("lists are nested deeper than the limit of {LIST_DEPTH}")));
        }
        self.lists.push(list);
        self.window.skip(length);
        Ok(())
    }

    fn close(&mut self) -> Result<(), Fault> {
        self.window.skip(1);
        let Some(List { name: Some(mut name), mut metadata, deferred }) = self.lists.pop() else { return Ok(()) };
        let rest = loop {
            match head(self.window.text()) {
                Ok(rest) => break rest,
                Err(stop) => self.recover(stop)?,
            }
        };
        if rest.opens_items {
            return Err(Fault::at(
                self.window.line,
                "this list has `items` twice; is a `---` missing between two lists?",
            ));
        }
        metadata = rest.metadata.map(ToOwned::to_owned).or(metadata);
        for (known, later) in [(&mut name.api_version, rest.name.api_version), (&mut name.kind, rest.name.kind)] {
            if !later.is_empty() {
                *known = later;
            }
        }
        self.window.skip(rest.length);

        let decoder = Decoder::new(self.context, Some(&name));
        if let Some(deferred) = deferred {
            deferred.replay(|line, text| {
                if let Ok(Next::Object(found, _)) = decoder.next(text, line, &mut decoder.listed_kind()) {
                    (self.sink)(found);
                }
            })?;
        }
        (self.sink)(Found::List(metadata, decoder.listed_kind()));
        Ok(())
    }

    fn skip_dump_end(&mut self) -> Result<(), Fault> {
        while !self.window.text().contains('\n') && self.window.extend()? {}
        let Some(line) = self.window.text().lines().next().filter(|it| it.starts_with(DUMP_END)) else {
            return self.scalar();
        };
        self.window.skip(line.len());
        Ok(())
    }

    fn skip_logs(&mut self) -> Result<(), Fault> {
        while self.window.text().len() < LOGS_START.len() && self.window.extend()? {}
        if !self.window.text().starts_with(LOGS_START) {
            return self.scalar();
        }
        loop {
            let text = self.window.text();
            let marker = text.find(LOGS_END);
            if let Some(end) = marker.and_then(|marker| Some(marker + text[marker..].find('\n')?)) {
                self.window.skip(end);
                return Ok(());
            }
            self.window.skip(marker.unwrap_or(text.floor_char_boundary(text.len().saturating_sub(LOGS_END.len()))));
            if !self.window.extend()? {
                self.window.skip(self.window.text().len());
                return Ok(());
            }
        }
    }

    fn scalar(&mut self) -> Result<(), Fault> {
        while self.window.text().len() < "false ".len() && self.window.extend()? {}
        if self.lists.is_empty() && self.window.text().starts_with("---") {
            self.window.skip("---".len());
            return Ok(());
        }
        let line = self.window.line;
        let value = match Members::new(self.window.text()).value::<&RawValue>() {
            Ok(value) => value.get(),
            Err(stop) => return self.recover(stop),
        };
        let (length, is_null) = (value.len(), value == "null");
        if !is_null && self.lists.is_empty() {
            return Err(Fault::at(
                line,
                "this is plain text, not a Kubernetes object; kubectl needs `-o yaml` or `-o json`",
            ));
        } else if !is_null {
            (self.sink)(Found::Skipped { line, why: Skip::NoKind });
        }
        self.window.skip(length);
        Ok(())
    }
}
