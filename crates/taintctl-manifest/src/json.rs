//! What an object says it is, and whether it is a list.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::fault::{Fault, count_lines};
use crate::wire::Str;

/// Why no value could be taken from the start of some text.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The text ends too soon.
    Short,
    /// Its line counts from the start of the text.
    Broken(Fault),
}

/// The JSON value at the start of `text`, and its length.
pub(crate) fn take<'a, T: Deserialize<'a>>(text: &'a str) -> Result<(T, usize), serde_json::Error> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next().unwrap_or_else(|| serde_json::from_str(""))?;
    Ok((value, values.byte_offset()))
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TypeName {
    pub(crate) api_version: String,
    pub(crate) kind: String,
}

/// The members of an object up to its `items`, or else all of them.
#[derive(Debug, Default)]
pub(crate) struct Head<'a> {
    pub(crate) name: TypeName,
    pub(crate) metadata: Option<&'a RawValue>,
    pub(crate) has_null_items: bool,
    /// Whether `length` reaches just past the `[` of its items, and not past its `}`.
    pub(crate) opens_items: bool,
    pub(crate) length: usize,
}

/// Steps through an object's members, leaving the parsing of each key and value to serde_json.
pub(crate) struct Members<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Members<'a> {
    /// `text` begins with the object's `{`, or between two of its members.
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    fn peek(&mut self) -> Result<u8, Stop> {
        let rest = self.text[self.at..].trim_ascii_start();
        self.at = self.text.len() - rest.len();
        rest.bytes().next().ok_or(Stop::Short)
    }

    fn broken(&self, cause: &str) -> Stop {
        Stop::Broken(Fault::at(count_lines(&self.text[..self.at]), format!("not valid JSON: {cause}")))
    }

    pub(crate) fn value<T: Deserialize<'a>>(&mut self) -> Result<T, Stop> {
        match take(&self.text[self.at..]) {
            Ok((value, length)) => {
                self.at += length;
                Ok(value)
            }
            // A number that the text cuts short is reported as invalid, and at its very end.
            Err(error) if error.is_eof() || self.is_at_end(&error) => Err(Stop::Short),
            Err(error) => {
                let fault = Fault::from_json(&error, count_lines(&self.text[..self.at]));
                Err(Stop::Broken(Fault { cause: format!("not valid JSON: {}", fault.cause), ..fault }))
            }
        }
    }

    fn is_at_end(&self, error: &serde_json::Error) -> bool {
        let rest = &self.text[self.at..];
        let last_line = rest.rsplit('\n').next().unwrap_or_default();
        error.column() >= last_line.len() && error.line() > count_lines(rest) as usize
    }

    /// The next key, or `None` after the closing brace.
    pub(crate) fn key(&mut self) -> Result<Option<Cow<'a, str>>, Stop> {
        let is_first = self.at == 0 && self.text.starts_with('{');
        self.at += usize::from(is_first);
        match self.peek()? {
            b'}' => {
                self.at += 1;
                return Ok(None);
            }
            b',' if !is_first => self.at += 1,
            _ if is_first => {}
            _ => return Err(self.broken("expected `,` or `}`")),
        }
        if self.peek()? != b'"' {
            return Err(self.broken("expected a key in double quotes"));
        }
        let Str(key) = self.value()?;
        if self.peek()? != b':' {
            return Err(self.broken("expected `:`"));
        }
        self.at += 1;
        Ok(Some(key))
    }
}

pub(crate) fn head(text: &str) -> Result<Head<'_>, Stop> {
    let (mut members, mut head) = (Members::new(text), Head::default());
    let as_text = |raw: &RawValue| serde_json::from_str(raw.get()).unwrap_or_default();
    while let Some(key) = members.key()? {
        match &*key {
            "items" if members.peek()? == b'[' => {
                return Ok(Head { opens_items: true, length: members.at + 1, ..head });
            }
            "items" => head.has_null_items = members.value::<&RawValue>()?.get() == "null",
            "apiVersion" => head.name.api_version = as_text(members.value()?),
            "kind" => head.name.kind = as_text(members.value()?),
            "metadata" => head.metadata = Some(members.value()?),
            _ => drop(members.value::<IgnoredAny>()?),
        }
    }
    Ok(Head { length: members.at, ..head })
}
