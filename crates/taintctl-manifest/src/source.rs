//! From a file's bytes to a stream of JSON. The content decides the format, and the name never does.

use std::io::{BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::IgnoredAny;

use crate::fault::Fault;
use crate::yaml::Transcoder;

const SNIFFED_BYTES: u64 = 256 << 10;

/// UTF-8 without a byte order mark, from UTF-8 or from UTF-16 with one.
pub fn decoded<R: Read>(bytes: R) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

pub(crate) fn as_json<'a>(bytes: impl Read + Send + 'a) -> Result<Box<dyn Read + Send + 'a>, Fault> {
    let (mut rest, mut start) = (decoded(bytes), Vec::new());
    rest.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start)?;
    if let Some(cause) = why_not_text(&start) {
        return Err(Fault { line: None, cause: cause.to_owned() });
    }
    let is_json = is_json(&start);
    let whole = Cursor::new(start).chain(rest);
    Ok(if is_json { Box::new(whole) } else { Box::new(Transcoder::new(BufReader::with_capacity(64 << 10, whole))) })
}

fn why_not_text(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x1f, 0x8b, ..] => Some(
            "it is compressed with gzip; unpack a .tar.gz with `tar -xzf` and name the folder, or pipe any other through `gunzip` into `-f -`",
        ),
        [b'P', b'K', 3, 4, ..] => Some("it is a zip archive; unpack it and name the folder"),
        _ if start.get(257..262) == Some(b"ustar") => {
            Some("it is a tar archive; unpack it with `tar -xf` and name the folder")
        }
        [0, 1..=255, ..] | [1..=255, 0, ..] => Some("it looks like UTF-16 without a byte order mark; save it as UTF-8"),
        _ if start.iter().take(1024).any(|&byte| byte == 0) => Some("it is not text"),
        _ => None,
    }
}

/// YAML can begin with a bracket too, so the first value must parse, and what follows must not be YAML.
fn is_json(start: &[u8]) -> bool {
    let mut values = serde_json::Deserializer::from_slice(start).into_iter::<IgnoredAny>();
    matches!(start.trim_ascii_start(), [b'{' | b'[', ..])
        && match values.next() {
            Some(Err(error)) => error.is_eof(),
            _ => {
                matches!(
                    start[values.byte_offset()..].trim_ascii_start(),
                    [] | [b'{' | b'[' | b'=' | b',' | b'C' | 0xef, ..]
                )
            }
        }
}
