//! Cuts YAML into pieces that can be parsed apart: at each document, and within a long List between its items.

use std::io::{BufRead, Read};

use crate::fault::Fault;
use crate::limits::{YAML_DOCUMENT_BYTES, mebibytes};
use crate::logs::{DUMP_END, LOGS_END, LOGS_START};

const PIECE_BYTES: usize = 64 << 10;
/// Makes a later piece of a List a document by itself.
pub(super) const RESUME: &str = "items:\n";

#[derive(Default)]
pub(super) struct Piece {
    pub(super) text: String,
    /// The line of the file that its own text begins at.
    pub(super) first_line: u32,
    pub(super) lines: u32,
    /// Whether it goes on with the items of the piece before it, behind [`RESUME`].
    pub(super) resumes: bool,
    /// Whether it stops between two items.
    pub(super) breaks_off: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Document,
    /// After `items:`, and then with the indentation of its dashes.
    Items(Option<usize>),
    Logs,
}

pub(super) struct Pieces<R> {
    input: R,
    line: Vec<u8>,
    piece: Piece,
    within: Within,
}

impl<R: BufRead> Pieces<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, line: Vec::new(), piece: Piece { first_line: 1, ..Piece::default() }, within: Within::Document }
    }

    pub(super) fn next(&mut self) -> Result<Option<Piece>, Fault> {
        loop {
            self.line.clear();
            self.input.by_ref().take(YAML_DOCUMENT_BYTES as u64 + 1).read_until(b'\n', &mut self.line)?;
            if self.line.is_empty() {
                return Ok(Some(self.cut(false)).filter(|last| last.lines > 0));
            }
            if self.piece.text.len() + self.line.len() > YAML_DOCUMENT_BYTES {
                let limit = mebibytes(YAML_DOCUMENT_BYTES);
                return Err(Fault::at(
                    self.piece.first_line,
                    format!("this document is larger than the limit of {limit}"),
                ));
            }
            let bytes = std::mem::take(&mut self.line);
            // Files that were joined with `cat` have their byte order marks in the middle.
            let finished = self.take_line(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'));
            self.line = bytes;
            if finished.is_some() {
                return Ok(finished);
            }
        }
    }

    fn take_line(&mut self, mut line: &str) -> Option<Piece> {
        let mut finished = None;
        let content = line.trim_start_matches(' ');
        let indent = line.len() - content.len();
        if self.within == Within::Logs || line.starts_with(LOGS_START) {
            self.within = if line.contains(LOGS_END) { Within::Document } else { Within::Logs };
            line = "\n";
        } else if line.starts_with("%YAML") || line.starts_with(DUMP_END) {
            line = "\n";
        } else if let Some(rest) =
            line.strip_prefix("---").filter(|rest| is_blank(rest) || rest.starts_with([' ', '\t']))
        {
            finished = Some(self.cut(false));
            self.within = Within::Document;
            line = if is_blank(rest) { "\n" } else { line };
        } else if line.strip_prefix("items:").is_some_and(is_blank) {
            self.within = Within::Items(None);
        } else if let Within::Items(dashes) = self.within
            && dashes.is_none_or(|dashes| indent <= dashes)
            && !is_blank(content)
        {
            let is_item = content.strip_prefix('-').is_some_and(|rest| rest.starts_with(char::is_whitespace));
            self.within = if is_item { Within::Items(Some(indent)) } else { Within::Document };
            if is_item && dashes == Some(indent) && self.piece.text.len() >= PIECE_BYTES {
                finished = Some(self.cut(true));
            }
        }
        self.piece.text.push_str(line);
        self.piece.lines += 1;
        finished
    }

    fn cut(&mut self, between_items: bool) -> Piece {
        let next = Piece {
            text: if between_items { RESUME.to_owned() } else { String::new() },
            first_line: self.piece.first_line.saturating_add(self.piece.lines),
            resumes: between_items,
            ..Piece::default()
        };
        Piece { breaks_off: between_items, ..std::mem::replace(&mut self.piece, next) }
    }
}

fn is_blank(text: &str) -> bool {
    matches!(text.trim_ascii_start().as_bytes(), [] | [b'#', ..])
}
