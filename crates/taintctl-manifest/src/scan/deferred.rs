//! Items that have no kind of their own, kept until their list names it. With sorted keys, `kind` follows `items`.

use std::io::{self, BufRead, BufReader, Read, Seek, Write};

use tempfile::SpooledTempFile;

/// More than this goes to an unnamed temporary file.
const IN_MEMORY_BYTES: usize = 8 << 20;

pub(super) struct Deferred(SpooledTempFile);

impl Deferred {
    pub(super) fn new() -> Self {
        Self(SpooledTempFile::new(IN_MEMORY_BYTES))
    }

    pub(super) fn push(&mut self, line: u32, text: &str) -> io::Result<()> {
        self.0.write_all(&[line.to_le_bytes(), (text.len() as u32).to_le_bytes()].concat())?;
        self.0.write_all(text.as_bytes())
    }

    pub(super) fn replay(mut self, mut each: impl FnMut(u32, &str)) -> io::Result<()> {
        self.0.rewind()?;
        let mut items = BufReader::new(self.0);
        while !items.fill_buf()?.is_empty() {
            let mut header = [[0; 4]; 2];
            items.read_exact(header.as_flattened_mut())?;
            let [line, length] = header.map(u32::from_le_bytes);
            each(line, &io::read_to_string(items.by_ref().take(length.into()))?);
        }
        Ok(())
    }
}
