//! The bytes to take out and put in, written in the style of the text around them.

use std::ops::Range;

use serde_json::json;
use taintctl_core::check::{Entry, Mend};
use taintctl_core::prose::yaml_string;
use taintctl_core::toleration::Toleration;

use super::tree::{Form, Node};

pub(super) const ALIASED: &str = "that part of it is a YAML alias, or comes from a merge key";

pub(super) struct Splice(Range<usize>, Vec<u8>);

fn insertion(at: usize, text: String) -> Splice {
    Splice(at..at, text.into())
}

/// `None` if two of them overlap.
pub(super) fn apply(bytes: &[u8], mut splices: Vec<&Splice>) -> Option<Vec<u8>> {
    splices.sort_by_key(|Splice(range, _)| (range.start, range.end));
    let (mut result, mut copied) = (Vec::new(), 0);
    for Splice(range, new) in splices {
        result.extend([bytes.get(copied..range.start)?, new].concat());
        copied = range.end;
    }
    result.extend(bytes.get(copied..)?);
    Some(result)
}

/// How a new toleration is written.
enum Style {
    /// A line for each field, with `dash` before the first.
    Block { dash: String },
    /// One line of YAML after this.
    Flow { dash: String },
    /// With this before each field and before the closing brace, unless it is all on one line.
    Json { breaks: Option<[String; 2]> },
}

pub(super) struct Splicer<'a> {
    bytes: &'a [u8],
    view: &'a str,
    newline: &'static str,
}

impl<'a> Splicer<'a> {
    pub(super) fn new(bytes: &'a [u8], view: &'a str) -> Self {
        let is_dos = view.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r'));
        Self { bytes, view, newline: if is_dos { "\r\n" } else { "\n" } }
    }

    fn line_start(&self, at: usize) -> usize {
        self.view[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        self.view[at..].find(['\r', '\n']).map_or(self.view.len(), |length| at + length)
    }

    /// What stands before `at` on its line.
    fn lead(&self, at: usize) -> &str {
        self.view[self.line_start(at)..at].trim_start_matches('\u{feff}')
    }

    /// A line break and the indentation of the line that `at` is on.
    fn break_like(&self, at: usize) -> String {
        let lead = self.lead(at);
        format!("{}{}", self.newline, &lead[..lead.len() - lead.trim_start().len()])
    }

    /// The break before `at`, if it begins its line.
    fn break_before(&self, at: usize) -> Option<String> {
        self.lead(at).trim().is_empty().then(|| self.break_like(at))
    }

    /// Where the line with the dash of this item of a block list begins.
    fn dash_line(&self, item: &Node) -> usize {
        let mut starts =
            std::iter::successors(Some(self.line_start(item.start)), |at| Some(self.line_start(at.checked_sub(1)?)));
        starts.find(|&at| self.view[at..].trim_start_matches(' ').starts_with('-')).unwrap_or(0)
    }

    /// The whole lines of an item of a block list, with the comments directly above it.
    fn lines_of(&self, item: &Node) -> Range<usize> {
        let mut start = self.dash_line(item);
        while start > 0 && self.view[self.line_start(start - 1)..start].trim_start().starts_with('#') {
            start = self.line_start(start - 1);
        }
        start..self.line_end(item.end)
    }

    fn write(&self, toleration: &Toleration, style: &Style) -> String {
        let fields = |quote: fn(&str) -> String| {
            let texts = toleration.texts().map(move |(field, text)| format!("{}: {}", quote(field), quote(text)));
            Vec::from_iter(texts.chain(toleration.seconds.map(|it| format!("{}: {it}", quote("tolerationSeconds")))))
        };
        let in_json = || fields(|text| json!(text).to_string());
        match style {
            Style::Block { dash } => {
                format!("{dash}{}", fields(yaml_string).join(&format!("{}{:2$}", self.newline, "", dash.len())))
            }
            Style::Flow { dash } => format!("{dash}{toleration}"),
            Style::Json { breaks: None } => format!("{{{}}}", in_json().join(", ")),
            Style::Json { breaks: Some([inner, outer]) } => {
                format!("{{{inner}{}{outer}}}", in_json().join(&format!(",{inner}")))
            }
        }
    }

    pub(super) fn tolerations(&self, spec: &Node, mend: &Mend<'_>) -> Result<Vec<Splice>, &'static str> {
        let ([first_key, _], [last_key, _]) = spec.members().first().zip(spec.members().last()).ok_or(ALIASED)?;
        let is_json = spec.is_flow() && self.view[first_key.start..].starts_with('"');
        let (new, member) = (mend.tolerations(), spec.member("tolerations"));
        Ok(match member {
            Some([_, list]) if list.form == Form::Alias || list.children.len() != mend.old.len() => {
                return Err(ALIASED);
            }
            None if !mend.old.is_empty() => return Err(ALIASED),
            Some([_, list]) if !list.children.is_empty() => vec![self.rewritten(list, &mend.entries, is_json)],
            // Anything between the brackets of an empty list is a comment.
            Some([_, empty]) if self.view[empty.start..empty.end].contains('#') => {
                let items = self.flow_list(&new, is_json, None);
                vec![insertion(empty.start + 1, items[1..items.len() - 1].to_owned())]
            }
            Some([_, empty]) if spec.is_flow() => {
                let list = self.flow_list(&new, is_json, Some(spec));
                vec![Splice(
                    empty.start..empty.end,
                    format!("{}{list}", if empty.start == empty.end { " " } else { "" }).into(),
                )]
            }
            Some([_, empty]) => {
                let after_colon = self.view[..empty.start].trim_end_matches([' ', '\t']).len();
                vec![
                    Splice(after_colon..empty.end, Vec::new()),
                    insertion(self.line_end(empty.end), self.block_list(&new, spec)),
                ]
            }
            None if spec.is_flow() => {
                let (gap, quote) =
                    (self.break_before(last_key.start).unwrap_or(" ".to_owned()), if is_json { "\"" } else { "" });
                let list = self.flow_list(&new, is_json, Some(spec));
                vec![insertion(
                    spec.children[spec.children.len() - 1].end,
                    format!(",{gap}{quote}tolerations{quote}: {list}"),
                )]
            }
            None => {
                let (gap, list) = (self.break_like(last_key.start), self.block_list(&new, spec));
                // What follows a block scalar decides how many line ends it has.
                match spec.ends_in_block_scalar() {
                    true => vec![insertion(first_key.start, format!("tolerations:{list}{gap}"))],
                    false => vec![insertion(self.line_end(spec.end), format!("{gap}tolerations:{list}"))],
                }
            }
        })
    }

    /// Items on lines of their own, indented as the spec's other lists are.
    fn block_list(&self, tolerations: &[Toleration], spec: &Node) -> String {
        let is_block_list = |node: &&Node| node.form == Form::List { is_flow: false };
        let sibling = spec.children.iter().find(is_block_list).and_then(|list| list.children.first());
        let line = sibling.map_or(self.line_start(spec.children[0].start), |item| self.dash_line(item));
        let indent = self.view[line..].len() - self.view[line..].trim_start_matches(' ').len();
        let style = Style::Block { dash: format!("{:indent$}- ", "") };
        tolerations.iter().map(|it| format!("{}{}", self.newline, self.write(it, &style))).collect()
    }

    /// In brackets, and over many lines where it goes into JSON that is.
    fn flow_list(&self, tolerations: &[Toleration], is_json: bool, spec: Option<&Node>) -> String {
        let indented = spec.filter(|_| is_json).and_then(|spec| {
            let member = self.break_before(spec.children[0].start)?;
            let step = member.strip_prefix(&self.break_like(spec.start))?.to_owned();
            Some([0, 1, 2].map(|depth| format!("{member}{}", step.repeat(depth))))
        });
        let all = |style: Style, separator: &str| {
            Vec::from_iter(tolerations.iter().map(|it| self.write(it, &style))).join(separator)
        };
        match indented {
            Some([end, item, field]) => format!(
                "[{item}{}{end}]",
                all(Style::Json { breaks: Some([field, item.clone()]) }, &format!(",{item}"))
            ),
            None if is_json => format!("[{}]", all(Style::Json { breaks: None }, ", ")),
            None => format!("[{}]", all(Style::Flow { dash: String::new() }, ", ")),
        }
    }

    /// The old items move whole, and what stands between them stays where it is.
    fn rewritten(&self, list: &Node, entries: &[Entry], is_json: bool) -> Splice {
        let last = &list.children[list.children.len() - 1];
        let (places, separator, style): (Vec<_>, _, _) = if list.is_flow() {
            let field = last.children.first().and_then(|key| self.break_before(key.start));
            let breaks = field.map(|field| [field, self.break_like(last.start)]);
            let style = if is_json { Style::Json { breaks } } else { Style::Flow { dash: String::new() } };
            let separator = format!(",{}", self.break_before(last.start).unwrap_or(" ".to_owned()));
            (list.children.iter().map(|item| item.start..item.end).collect(), separator, style)
        } else {
            let line = &self.view[self.dash_line(last)..];
            let dash = format!("{}- ", &line[..line.find('-').unwrap_or(0)]);
            let style = if last.is_flow() { Style::Flow { dash } } else { Style::Block { dash } };
            (list.children.iter().map(|item| self.lines_of(item)).collect(), self.newline.to_owned(), style)
        };
        let bytes = |range: Range<usize>| self.bytes.get(range).unwrap_or_default();
        let (mut text, mut kept) = (Vec::new(), 0);
        for (number, entry) in entries.iter().enumerate() {
            match entry {
                Entry::Kept(_) if kept > 0 => text.extend(bytes(places[kept - 1].end..places[kept].start)),
                _ if number > 0 => text.extend(separator.as_bytes()),
                _ => {}
            }
            match entry {
                Entry::Kept(index) => {
                    text.extend(bytes(places[*index].clone()));
                    kept += 1;
                }
                Entry::New(new) => text.extend(self.write(new, &style).as_bytes()),
            }
        }
        Splice(places[0].start..places[places.len() - 1].end, text)
    }

    /// Takes one annotation from an object or a template, and `annotations` too if nothing else is in it.
    pub(super) fn without_annotation(&self, owner: &Node, name: &str) -> Result<Vec<Splice>, &'static str> {
        let metadata = owner.at(&["metadata"]).ok_or(ALIASED)?;
        let [heading, annotations] = metadata.member("annotations").ok_or(ALIASED)?;
        let members = annotations.members();
        let index = members.iter().rposition(|[key, _]| key.text() == Some(name)).ok_or(ALIASED)?;
        let [key, value] = &members[index];
        if annotations.is_flow() {
            let range = match (index.checked_sub(1), members.get(index + 1)) {
                (_, Some([next, _])) => key.start..next.start,
                (Some(before), None) => members[before][1].end..value.end,
                (None, None) => annotations.start + 1..annotations.end - 1,
            };
            return Ok(vec![Splice(range, Vec::new())]);
        }
        let mut splices = vec![self.without_lines(key.start..value.end)];
        if members.len() == 1 && metadata.members().len() > 1 {
            splices.push(self.without_lines(heading.start..heading.end + ":".len()));
        }
        Ok(splices)
    }

    /// A comment at the end keeps its line.
    fn without_lines(&self, Range { start, end }: Range<usize>) -> Splice {
        let (rest, line) = (&self.view[end..self.line_end(end)], self.line_start(start));
        match rest.find('#') {
            Some(comment) => Splice(start..end + comment, Vec::new()),
            None => Splice(
                self.view[..line].strip_suffix(self.newline).map_or(line, str::len)..self.line_end(end),
                Vec::new(),
            ),
        }
    }
}
