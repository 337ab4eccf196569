//! The types that kubectl's YAML parser gives to unquoted scalars.

#[derive(Debug, PartialEq)]
pub(super) enum Plain {
    Text,
    /// Not a string, and written so in JSON.
    Literal(String),
}

pub(super) fn resolve(text: &str) -> Plain {
    let literal = match text {
        "" | "~" | "null" | "Null" | "NULL" => "null",
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => "true",
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => "false",
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => return Plain::Text,
        // JSON has no such numbers. This one is refused as out of range, but only in a field that is read.
        ".nan" | ".NaN" | ".NAN" => "1e999",
        _ if matches!(text.trim_start_matches(['+', '-']), ".inf" | ".Inf" | ".INF") => "1e999",
        _ => return number(&text.replace('_', "")).map_or(Plain::Text, Plain::Literal),
    };
    Plain::Literal(literal.to_owned())
}

fn number(text: &str) -> Option<String> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if let Some(whole) = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+')) {
        return Some((i128::from(whole) * if text.starts_with('-') { -1 } else { 1 }).to_string());
    }
    let is_decimal = unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    text.parse::<f64>().ok().filter(|float| is_decimal && float.is_finite()).map(|float| float.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_follow_kubectl() {
        for (written, json) in [
            ("no", "false"),
            ("On", "true"),
            ("~", "null"),
            ("010", "8"),
            ("0o10", "8"),
            ("-0x1F", "-31"),
            ("0b11", "3"),
            ("1_000", "1000"),
            ("+5", "5"),
            ("08", "8"),
            ("1e3", "1000"),
            (".5", "0.5"),
            ("1.10", "1.1"),
        ] {
            assert_eq!(resolve(written), Plain::Literal(json.to_owned()), "{written}");
        }
        for written in ["yEs", "1:30", "2024-01-02", "10.0.0.1", "250m", "12e4567", "-", ".", "+inf", "0x", "--5", "_1"]
        {
            assert_eq!(resolve(written), Plain::Text, "{written}");
        }
    }
}
