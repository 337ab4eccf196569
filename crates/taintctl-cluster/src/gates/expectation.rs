//! What `kubectl wait --for` can wait for (`staging/src/k8s.io/kubectl/pkg/cmd/wait`).

use std::str::FromStr;

use jsonpath_rust::JsonPath;
use serde_json::Value;
use taintctl_core::api::prose::sample;

const LONGEST_VALUE: usize = 100;

#[derive(Clone, Debug)]
pub(super) enum Expectation {
    Exists,
    IsGone,
    Condition {
        kind: String,
        status: String,
    },
    /// Without a value, the field only has to be there.
    Field {
        written: String,
        path: String,
        value: Option<String>,
    },
}

impl FromStr for Expectation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=') {
            None if text == "create" => Ok(Self::Exists),
            None if text == "delete" => Ok(Self::IsGone),
            Some(("condition", rest)) => match rest.split_once('=').unwrap_or((rest, "True")) {
                ("", _) | (_, "") => Err("expected condition=TYPE or condition=TYPE=STATUS".to_owned()),
                (kind, status) => Ok(Self::Condition { kind: kind.to_owned(), status: status.to_owned() }),
            },
            Some(("jsonpath", rest)) => field(rest),
            _ => Err("expected condition=TYPE, jsonpath={PATH}=VALUE, create or delete after the object".to_owned()),
        }
    }
}

fn field(text: &str) -> Result<Expectation, String> {
    let unquoted = |text: &str| text.trim_matches(['\'', '"']).to_owned();
    // A filter has equals signs of its own.
    let mut depth = 0;
    let equals = text.char_indices().find(|&(_, character)| {
        depth += i32::from("[{".contains(character)) - i32::from("]}".contains(character));
        character == '=' && depth == 0
    });
    let (written, value) = equals.map_or((text, None), |(at, _)| (&text[..at], Some(&text[at + 1..])));
    let written = unquoted(written);
    let path = standard_path(written.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(&written));
    if path == "$" || written.matches(['{', '}']).count() % 2 == 1 || Value::Null.query(&path).is_err() {
        return Err(format!("{written} is no JSONPath, such as {{.status.phase}}"));
    } else if value.is_some_and(|value| value.is_empty() || value.starts_with('=')) {
        return Err("expected jsonpath={PATH}=VALUE".to_owned());
    }
    Ok(Expectation::Field { written, path, value: value.map(unquoted) })
}

/// kubectl takes any key after a dot, with `\.` for a dot in it. RFC 9535 takes such keys only in brackets.
fn standard_path(written: &str) -> String {
    let mut path = "$".to_owned();
    let (mut key, mut depth) = (String::new(), 0);
    let end_key = |key: &mut String, path: &mut String| match std::mem::take(key).as_str() {
        "" => {}
        "*" => path.push_str("[*]"),
        key => path.push_str(&format!("['{key}']")),
    };
    let mut characters = written.trim().trim_start_matches('$').chars();
    while let Some(character) = characters.next() {
        match character {
            '[' => {
                end_key(&mut key, &mut path);
                depth += 1;
                path.push(character);
            }
            _ if depth > 0 => {
                depth -= i32::from(character == ']');
                path.push(character);
            }
            '.' => end_key(&mut key, &mut path),
            '\\' => key.extend(characters.next()),
            _ => key.push(character),
        }
    }
    end_key(&mut key, &mut path);
    path
}

impl Expectation {
    pub(super) fn needs_object(&self) -> bool {
        !matches!(self, Self::Exists | Self::IsGone)
    }

    /// Why the object does not meet it, if it does not.
    pub(super) fn unmet_by(&self, object: Option<&Value>) -> Option<String> {
        match (self, object) {
            (Self::IsGone, object) => object.map(|_| "it still exists".to_owned()),
            (_, None) => Some("it does not exist".to_owned()),
            (Self::Exists, Some(_)) => None,
            (Self::Condition { kind, status }, Some(object)) => unmet_condition(object, kind, status),
            (Self::Field { written, path, value }, Some(object)) => {
                let plain = |found: &Value| found.as_str().map_or_else(|| found.to_string(), str::to_owned);
                let found = object.query(path).unwrap_or_default();
                let found = Vec::from_iter(found.into_iter().filter(|found| !found.is_null()).map(plain));
                match found.iter().find(|found| value.as_ref().is_some_and(|value| value != *found)) {
                    None if found.is_empty() => Some(format!("it has no {written}")),
                    None => None,
                    // The reason is shown, and stored in the roll's Lease.
                    Some(_) if object["kind"] == "Secret" => Some("it has another value".to_owned()),
                    Some(other) => Some(format!("it has {:?}", &other[..other.floor_char_boundary(LONGEST_VALUE)])),
                }
            }
        }
    }
}

fn unmet_condition(object: &Value, kind: &str, status: &str) -> Option<String> {
    let conditions = object["status"]["conditions"].as_array().map_or(&[][..], Vec::as_slice);
    let is = |value: &Value, text: &str| value.as_str().is_some_and(|value| value.eq_ignore_ascii_case(text));
    let Some(condition) = conditions.iter().find(|condition| is(&condition["type"], kind)) else {
        let others = sample(conditions.iter().filter_map(|condition| condition["type"].as_str()), 5);
        return Some(format!("it has no such condition{}{others}", if others.is_empty() { "" } else { ", only " }));
    };
    let observed = condition["observedGeneration"].as_i64().or(object["status"]["observedGeneration"].as_i64());
    if observed.zip(object["metadata"]["generation"].as_i64()).is_some_and(|(observed, current)| observed < current) {
        return Some("its status is not of its latest generation".to_owned());
    }
    let found = condition["status"].as_str().unwrap_or("not set");
    (!is(&condition["status"], status)).then(|| format!("the condition is {found}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_met(text: &str, object: &Value) -> bool {
        text.parse::<Expectation>().unwrap().unmet_by(Some(object)).is_none()
    }

    #[test]
    fn fields_and_conditions_are_read_as_kubectl_reads_them() {
        let conditions = json!([{"type": "Ready", "status": "True"}, {"type": "Degraded", "status": "False"}]);
        let metadata = json!({"generation": 2, "labels": {"example.com/go-ahead": "yes"}});
        let object = json!({"metadata": metadata, "status": {"conditions": conditions, "ready": 3, "phase": "Cluster in healthy state"}});
        for met in [
            "condition=ready",
            "condition=Degraded=false",
            "create",
            "jsonpath={.status.ready}=3",
            "jsonpath=.status.ready=3",
            "jsonpath='{.status.phase}'='Cluster in healthy state'",
            "jsonpath={.status.ready}",
            r"jsonpath={.metadata.labels.example\.com/go-ahead}=yes",
            r#"jsonpath={.status.conditions[?(@.type=="Ready")].status}=True"#,
        ] {
            assert!(is_met(met, &object), "{met}");
        }
        for unmet in [
            "condition=Degraded",
            "condition=Redy",
            "delete",
            "jsonpath={.status.ready}=2",
            "jsonpath={.status.redy}",
            "jsonpath={.status.conditions[*].status}=True",
        ] {
            assert!(!is_met(unmet, &object), "{unmet}");
        }
    }

    #[test]
    fn a_condition_of_an_older_generation_is_not_met() {
        let status = json!({"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]});
        assert!(!is_met("condition=Ready", &json!({"metadata": {"generation": 2}, "status": status})));
    }

    #[test]
    fn what_is_mistyped_is_refused() {
        for text in [
            "",
            "Ready",
            "condition",
            "condition=",
            "condition=Ready=",
            "jsonpath=",
            "jsonpath={}",
            "jsonpath={.a",
            "jsonpath={.a[}=1",
            "jsonpath={.a}=",
            "jsonpath={.a}==1",
        ] {
            assert!(text.parse::<Expectation>().is_err(), "{text}");
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let pieces = ["jsonpath=", "{", "}", "[", "]", ".", "\\", "'", "=", "é", "a", "*", "?(@", ")", "$"];
        let mut rng = fastrand::Rng::with_seed(7);
        let mut parsed = 0;
        for _ in 0..5000 {
            let rest: String = (0..rng.usize(..8)).map(|_| rng.choice(pieces).unwrap()).collect();
            let expectation = format!("jsonpath={rest}").parse::<Expectation>();
            parsed += usize::from(expectation.is_ok_and(|it| it.unmet_by(Some(&json!({}))).is_some()));
        }
        assert!(parsed > 500, "{parsed}");
    }
}
