//! Text for a terminal: wrapped, aligned, safe to show, and as clear without colour as with it.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::Write as _;

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use taintctl_core::api::caveats::Caveats;
use textwrap::core::display_width;
use textwrap::{Options, WordSplitter};

use super::streams::{to_stderr, unless_closed};

pub(super) const PLAIN: Style = Style::new();
pub(super) const STRONG: Style = Style::new().bold();
pub(super) const FAINT: Style = Style::new().dimmed();
pub(super) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(super) const RISKY: Style = AnsiColor::Yellow.on_default().bold();
pub(super) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(super) const ASIDE: Style = AnsiColor::Cyan.on_default().bold();

const USUAL_WIDTH: usize = 80;
const WIDTHS: std::ops::RangeInclusive<usize> = 40..=120;
/// The longest `namespace/name` that Kubernetes allows. A longer cell sticks out, and widens no other row.
const WIDEST_COLUMN: usize = 63 + 1 + 253;

/// Names come from files and from other people's objects, and must not be able to steer the terminal.
pub(super) fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub(crate) struct Page {
    text: String,
    pub(super) width: usize,
    pub(super) full: bool,
    /// Whether the command can be asked to leave nothing out.
    has_full_flag: bool,
}

impl Page {
    fn new(full: bool) -> Self {
        let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let width =
            asked.or_else(|| terminal_size::terminal_size().map(|(width, _)| width.0.into())).unwrap_or(USUAL_WIDTH);
        Self { text: String::new(), width: width.clamp(*WIDTHS.start(), *WIDTHS.end()), full, has_full_flag: true }
    }

    pub(crate) fn print(full: bool, compose: impl FnOnce(&mut Self)) -> Result<()> {
        let mut page = Self::new(full);
        compose(&mut page);
        unless_closed(anstream::stdout().write_all(page.text.as_bytes()))
    }

    pub(crate) fn print_to_stderr(compose: impl FnOnce(&mut Self)) {
        let mut page = Self { has_full_flag: false, ..Self::new(false) };
        compose(&mut page);
        to_stderr(page.text);
    }

    /// One line, made of styled parts.
    pub(super) fn line(&mut self, parts: &[(Style, &str)]) {
        for (style, text) in parts {
            let _ = write!(self.text, "{style}{}{style:#}", printable(text));
        }
        self.text.push('\n');
    }

    pub(super) fn blank(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    pub(super) fn heading(&mut self, style: Style, title: &str) {
        self.blank();
        self.line(&[(style, title)]);
    }

    /// Wrapped text after `lead`, with later lines lined up under it. Names are never broken.
    pub(super) fn paragraph(&mut self, lead: (Style, &str), style: Style, text: impl Display) {
        let (text, indent) = (text.to_string(), " ".repeat(display_width(lead.1)));
        let options = Options::new(self.width.saturating_sub(indent.len()))
            .break_words(false)
            .word_splitter(WordSplitter::NoHyphenation);
        for (number, line) in textwrap::wrap(&printable(&text), options).iter().enumerate() {
            self.line(&[if number == 0 { lead } else { (PLAIN, &indent) }, (style, line)]);
        }
    }

    pub(super) fn indented(&mut self, indent: usize, text: impl Display) {
        self.paragraph((PLAIN, &" ".repeat(indent)), PLAIN, text);
    }

    /// Padded columns, as kubectl prints them.
    pub(super) fn table<const N: usize>(&mut self, indent: usize, header: Option<[&str; N]>, rows: &[[String; N]]) {
        let header = header.map(|titles| titles.map(str::to_owned));
        let all = || header.iter().chain(rows);
        let width_of = |cell: &str| display_width(&printable(cell));
        let widths: [usize; N] = std::array::from_fn(|column| {
            all().map(|row| width_of(&row[column])).filter(|&width| width <= WIDEST_COLUMN).max().unwrap_or(0)
        });
        for (number, row) in all().enumerate() {
            let padded = row.iter().zip(widths).map(|(cell, width)| {
                format!("{}{}  ", printable(cell), " ".repeat(width.saturating_sub(width_of(cell))))
            });
            let style = if number == 0 && header.is_some() { FAINT } else { PLAIN };
            self.line(&[(PLAIN, &" ".repeat(indent)), (style, padded.collect::<String>().trim_end())]);
        }
    }

    /// How many entries of a list to show.
    pub(super) fn most(&self, usual: usize) -> usize {
        if self.full { usize::MAX } else { usual }
    }

    /// Shows the first `usual` of `items`, and says how many are left out.
    pub(super) fn some<T>(&mut self, items: &[T], usual: usize, show: impl FnOnce(&mut Self, &[T])) {
        let (shown, hidden) = items.split_at(items.len().min(self.most(usual)));
        show(self, shown);
        self.left_out(hidden.len());
    }

    pub(super) fn left_out(&mut self, hidden: usize) {
        if hidden > 0 {
            let way = if self.has_full_flag { "--full" } else { "`taintctl plan` with --full" };
            self.line(&[(FAINT, &format!("  ... and {hidden} more; {way} shows all"))]);
        }
    }

    pub(super) fn caveats(&mut self, caveats: &Caveats) {
        let sentences = caveats.sentences(self.most(4));
        if !sentences.is_empty() {
            self.heading(STRONG, "Caveats");
            self.some(&sentences, 12, |page, shown| {
                shown.iter().for_each(|it| page.paragraph((PLAIN, "  - "), PLAIN, it))
            });
        }
    }
}
