//! The report: one page that holds its data as JSON, and draws only the rows that are in view.

mod compact;
mod data;
mod plan;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
pub(crate) use data::Report;
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// Each after those that it imports.
const MODULES: [&str; 10] = [
    include_str!("script/data.js"),
    include_str!("script/dom.js"),
    include_str!("script/view.js"),
    include_str!("script/filter.js"),
    include_str!("script/listing.js"),
    include_str!("script/grid.js"),
    include_str!("script/findings.js"),
    include_str!("script/plan.js"),
    include_str!("script/places.js"),
    include_str!("script/main.js"),
];
/// Smaller data stays readable in the file.
const LARGEST_PLAIN: usize = 1 << 20;

/// The modules as one, since the page may load nothing. Each import is one line.
fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line, "\n"]).collect()
}

pub(crate) fn write(out: &mut dyn Write, report: &Report<'_>) -> io::Result<()> {
    let mut json = data::data(report).to_string();
    if json.len() > LARGEST_PLAIN {
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        packer.write_all(json.as_bytes())?;
        json = format!("\"{}\"", BASE64_STANDARD.encode(packer.finish()?));
    }
    let script = script();
    let hash = BASE64_STANDARD.encode(Sha256::digest(&script));
    let page = PAGE.replace("{{hash}}", &hash).replace("{{style}}", STYLE).replace("{{script}}", &script);
    // With no `<` left in it, no name can end the element that it stands in.
    out.write_all(page.replacen("{{data}}", &json.replace('<', "\\u003c"), 1).as_bytes())
}
