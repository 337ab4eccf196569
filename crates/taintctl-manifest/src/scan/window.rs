//! A few megabytes of a stream at a time, with the next block read while this one is parsed.

use std::io::Read;

use crate::fault::{Fault, count_lines};
use crate::limits::{OBJECT_BYTES, mebibytes};

const FIRST_BLOCK: usize = 64 << 10;
const LARGEST_BLOCK: usize = 2 << 20;
/// Left free before each block, so that the unfinished object of the last one can be put in front without a move.
const HEADROOM: usize = 64 << 10;

struct Blocks<R> {
    input: R,
    size: usize,
    /// The start of a character that the last block cut in two.
    carried: Vec<u8>,
    spare: Vec<u8>,
}

impl<R: Read> Blocks<R> {
    fn next(&mut self) -> Result<Option<String>, Fault> {
        let mut bytes = std::mem::take(&mut self.spare);
        bytes.resize(HEADROOM + self.size, 0);
        bytes[..HEADROOM].fill(b' ');
        let mut filled = HEADROOM + self.carried.len();
        bytes[HEADROOM..filled].copy_from_slice(&std::mem::take(&mut self.carried));
        while let read @ 1.. = self.input.read(&mut bytes[filled..])? {
            filled += read;
        }
        if filled == bytes.len() {
            let unfinished = bytes.iter().rev().take(4).position(|&byte| byte >= 0xc0).map_or(0, |back| back + 1);
            filled -= unfinished;
            self.carried = bytes[filled..].to_vec();
            self.size = (self.size * 4).min(LARGEST_BLOCK);
        }
        bytes.truncate(filled);
        // What is read is ASCII, so a stray byte in some description is no reason to refuse.
        let text = String::from_utf8(bytes).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned());
        Ok((filled > HEADROOM).then_some(text))
    }
}

pub(super) struct Window<R> {
    blocks: Blocks<R>,
    ahead: Option<Result<Option<String>, Fault>>,
    text: String,
    start: usize,
    pub(super) line: u32,
}

impl<R: Read + Send> Window<R> {
    pub(super) fn new(input: R) -> Self {
        let blocks = Blocks { input, size: FIRST_BLOCK, carried: Vec::new(), spare: Vec::new() };
        Self { blocks, ahead: None, text: String::new(), start: 0, line: 1 }
    }

    pub(super) fn text(&self) -> &str {
        &self.text[self.start..]
    }

    pub(super) fn skip(&mut self, bytes: usize) {
        self.skip_to(bytes, self.line.saturating_add(count_lines(&self.text()[..bytes])));
    }

    /// Skips text whose lines have been counted already.
    pub(super) fn skip_to(&mut self, bytes: usize, line: u32) {
        (self.start, self.line) = (self.start + bytes, line);
    }

    /// Runs `work` on the text, and reads ahead meanwhile.
    pub(super) fn overlap<T: Send>(&mut self, work: impl FnOnce(&str) -> T + Send) -> T {
        let read_ahead = || _ = self.ahead.get_or_insert_with(|| self.blocks.next());
        rayon::join(read_ahead, || work(&self.text[self.start..])).1
    }

    /// Adds more text, unless the stream has ended.
    pub(super) fn extend(&mut self) -> Result<bool, Fault> {
        let Some(mut block) = self.ahead.take().unwrap_or_else(|| self.blocks.next())? else { return Ok(false) };
        match HEADROOM.checked_sub(self.text().len()) {
            Some(start) => {
                block.replace_range(start..HEADROOM, self.text());
                std::mem::swap(&mut self.text, &mut block);
                self.start = start;
            }
            None if self.text().len() > OBJECT_BYTES => {
                let limit = mebibytes(OBJECT_BYTES);
                return Err(Fault::at(self.line, format!("this object is larger than the limit of {limit}")));
            }
            None => {
                self.text.drain(..std::mem::take(&mut self.start));
                self.text.push_str(&block[HEADROOM..]);
            }
        }
        self.blocks.spare = block.into_bytes();
        Ok(true)
    }
}
