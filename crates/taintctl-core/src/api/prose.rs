//! Small pieces of English, YAML and shell for messages.

use std::fmt::Display;
use std::time::Duration;

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The verb form that agrees with `number`.
pub(crate) fn agree<'a>(number: usize, one: &'a str, many: &'a str) -> &'a str {
    if number == 1 { one } else { many }
}

/// `a, b and c`.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    sample(items, usize::MAX)
}

/// `a, b and 3 more`, naming at most `most` items.
pub fn sample<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let mut words: Vec<String> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    if let more @ 1.. = items.count() {
        words.push(format!("{more} more"));
    }
    match words.split_last() {
        None => String::new(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

/// `45s`, `5m50s`, `2h3m`: the two largest units.
pub fn span(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (large, small) = match seconds {
        0..60 => return format!("{seconds}s"),
        60..3600 => ((seconds / 60, 'm'), (seconds % 60, 's')),
        3600..86400 => ((seconds / 3600, 'h'), (seconds % 3600 / 60, 'm')),
        _ => ((seconds / 86400, 'd'), (seconds % 86400 / 3600, 'h')),
    };
    match small {
        (0, _) => format!("{}{}", large.0, large.1),
        _ => format!("{}{}{}{}", large.0, large.1, small.0, small.1),
    }
}

/// `text` as a YAML scalar that reads back as the same string, in block or flow context.
pub fn yaml_string(text: &str) -> String {
    const NOT_STRINGS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && !NOT_STRINGS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if plain {
        return text.to_owned();
    }
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// `text` as one word of a shell command, on one line. Every name in a command that is printed goes through it.
pub fn shell_word(text: &str) -> String {
    // zsh expands a leading `=`.
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:@".contains(c)) && !text.starts_with('=');
    if plain && !text.is_empty() {
        return text.to_owned();
    }
    let escaped = text.chars().map(|c| match c {
        // fish reads a backslash as an escape even between single quotes.
        '\'' | '\\' => format!(r"'\{c}'"),
        _ if c.is_control() => c.to_string().bytes().map(|byte| format!(r"'$'\{byte:03o}''")).collect(),
        _ => c.to_string(),
    });
    format!("'{}'", escaped.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_read_as_english() {
        assert_eq!(list(["a"]), "a");
        assert_eq!(list(["a", "b", "c"]), "a, b and c");
        assert_eq!(sample(["a", "b", "c", "d"], 2), "a, b and 2 more");
    }

    #[test]
    fn spans_keep_two_units() {
        let spans = [0, 59, 300, 350, 7384, 90000].map(|seconds| span(Duration::from_secs(seconds)));
        assert_eq!(spans, ["0s", "59s", "5m", "5m50s", "2h3m", "1d1h"]);
    }

    #[test]
    fn strings_that_yaml_would_retype_are_quoted() {
        let quoted = ["spot", "true", "No", "1.10", "", "a, b}", "a\"\n"].map(yaml_string);
        assert_eq!(quoted, ["spot", "\"true\"", "\"No\"", "\"1.10\"", "\"\"", "\"a, b}\"", "\"a\\\"\\u000a\""]);
    }
}
