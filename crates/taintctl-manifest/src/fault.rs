use std::fmt;

/// Something wrong at one line of the input that is being read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub(crate) line: Option<u32>,
    pub(crate) cause: String,
}

impl Fault {
    pub(crate) fn at(line: u32, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }

    /// A serde_json error in text that begins at `first_line`.
    pub(crate) fn from_json(error: &serde_json::Error, first_line: u32) -> Self {
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
        let cause =
            cause.trim_start_matches('.').replace("invalid type: ", "found ").replace("invalid value: ", "found ");
        Self::at(first_line.saturating_add(error.line().saturating_sub(1) as u32), cause)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Fault {}

impl From<std::io::Error> for Fault {
    /// A reader that transcodes passes its faults on inside I/O errors.
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self { line: None, cause: error.to_string() })
    }
}

/// Why some input cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub file: String,
    pub line: Option<u32>,
    pub cause: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

impl std::error::Error for Problem {}

pub(crate) fn count_lines(text: &str) -> u32 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u32
}
