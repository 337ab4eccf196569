//! kubectl's `-o` for a node.

use std::cell::Cell;

use anyhow::{Context, Result, bail, ensure};
use jsonpath_rust::JsonPath;
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

pub(crate) enum NodeFormat {
    Json,
    /// With whether a document has been printed already.
    Yaml(Cell<bool>),
    Name,
    Template(Vec<Part>),
}

pub(crate) enum Part {
    Text(String),
    /// A JSONPath, and what to print if it finds nothing.
    Path(String, &'static str),
}

impl NodeFormat {
    /// A template that is not understood is refused here, before any write.
    pub(crate) fn parse(output: &str, template: Option<&str>) -> Result<Option<Self>> {
        let (name, inline) = output.split_once('=').map_or((output, None), |(name, inline)| (name, Some(inline)));
        let template = || inline.or(template).with_context(|| format!("-o {name} needs a template"));
        Ok(Some(match name {
            "" if template().is_err() => return Ok(None),
            "json" => Self::Json,
            "yaml" => Self::Yaml(Cell::new(false)),
            "name" => Self::Name,
            "jsonpath" => Self::Template(parts(template()?, ("{", "}"), "")?),
            "" | "go-template" | "template" => Self::Template(parts(template()?, ("{{", "}}"), "<no value>")?),
            _ => bail!(
                "unable to match a printer suitable for the output format {output:?}, allowed formats are: go-template,json,jsonpath,name,yaml"
            ),
        }))
    }

    pub(crate) fn render(&self, node: &Value) -> Result<String> {
        Ok(match self {
            Self::Name => format!("node/{}\n", node["metadata"]["name"].as_str().unwrap_or_default()),
            Self::Yaml(is_later) => {
                format!("{}{}", if is_later.replace(true) { "---\n" } else { "" }, serde_saphyr::to_string(node)?)
            }
            Self::Json => {
                let mut bytes = Vec::new();
                node.serialize(&mut Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(b"    ")))?;
                String::from_utf8(bytes)? + "\n"
            }
            Self::Template(parts) => parts.iter().map(|part| part.render(node)).collect::<Result<_>>()?,
        })
    }
}

impl Part {
    fn render(&self, node: &Value) -> Result<String> {
        let (path, absent) = match self {
            Self::Text(text) => return Ok(text.clone()),
            Self::Path(path, absent) => (path, absent),
        };
        let plain = |found: &Value| found.as_str().map_or_else(|| found.to_string(), str::to_owned);
        let found: Vec<_> = node.query(path)?.into_iter().map(plain).collect();
        Ok(if found.is_empty() { (*absent).to_owned() } else { found.join(" ") })
    }
}

/// Text, with paths and quoted strings between the two `marks`.
fn parts(mut template: &str, (open, close): (&str, &str), absent: &'static str) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    while let Some((text, rest)) = template.split_once(open) {
        let (action, rest) = rest.split_once(close).context("the template has an unclosed action")?;
        let path = format!("${}", action.trim().trim_start_matches('$'));
        parts.push(Part::Text(text.to_owned()));
        parts.push(match serde_json::from_str(action) {
            Ok(quoted) => Part::Text(quoted),
            Err(_) => {
                ensure!(
                    Value::Null.query(&path).is_ok(),
                    "templates here take only paths and quoted text, and not {action:?}; use -o json"
                );
                Part::Path(path, absent)
            }
        });
        template = rest;
    }
    parts.push(Part::Text(template.to_owned()));
    Ok(parts)
}
