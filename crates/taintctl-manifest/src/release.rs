//! The Helm values in a HelmRelease or an Application. Unless the chart is at hand, they are all that is known of it.

use serde_json::{Value, json};
use taintctl_core::api::{Kind, Object, Workload};

use crate::documents::{children, items, text, values_of};
use crate::proposal::decode_proposal;
use crate::variables::has_variable;

pub struct Release {
    /// Such as `HelmRelease collector`.
    pub subject: String,
    pub file: String,
    pub line: u32,
    /// Helm's name for it, which charts put into the labels of their pods.
    pub name: String,
    /// `None` if it does not say.
    pub namespace: Option<String>,
    /// Where its values are written, such as `spec.values`.
    pub field: String,
    pub lists: Vec<ValuesList>,
    pub values: Value,
    pub chart: ChartSource,
}

pub enum ChartSource {
    /// From the root of a Git repository, with values files that count from the chart.
    Folder {
        path: String,
        values_files: Vec<String>,
    },
    Packed {
        name: String,
        version: String,
    },
    /// This field would change what is rendered, and is not followed.
    Unsupported(&'static str),
}

/// A list of tolerations in the values.
pub struct ValuesList {
    pub key: Vec<String>,
    /// A workload with that list: a DaemonSet if the values around it say so.
    pub stand_in: Workload,
}

impl Release {
    /// One for each chart that the object installs.
    pub(crate) fn all_in(kind: &str, object: &Value, namespace: Option<&str>, file: &str, line: u32) -> Vec<Self> {
        let (own_name, spec) = (text(&object["metadata"]["name"]), &object["spec"]);
        let release = |name: &str, field: String, values: &Value, chart| {
            let mut lists = Vec::new();
            gather(values, &mut Vec::new(), false, &mut lists);
            let (subject, namespace) = (format!("{kind} {own_name}"), namespace.map(str::to_owned));
            Self {
                subject,
                file: file.to_owned(),
                line,
                name: name.to_owned(),
                namespace,
                field,
                lists,
                values: values.clone(),
                chart,
            }
        };
        if kind == "HelmRelease" {
            let usual = spec["targetNamespace"].as_str().map_or(own_name.to_owned(), |it| format!("{it}-{own_name}"));
            return vec![release(
                spec["releaseName"].as_str().unwrap_or(&usual),
                "spec.values".to_owned(),
                &spec["values"],
                flux_chart(spec),
            )];
        }
        let listed =
            items(&spec["sources"]).iter().enumerate().map(|(index, it)| (format!("spec.sources[{index}]"), it));
        let sources = listed.chain([("spec.source".to_owned(), &spec["source"])]);
        let charts = sources.filter(|(_, it)| {
            kind == "Application" && (it["chart"].is_string() || it["helm"].is_object() || it["path"].is_string())
        });
        let of_source = |(field, source): (String, &Value)| {
            let helm = &source["helm"];
            let name = helm["releaseName"].as_str().unwrap_or(own_name);
            // Argo CD reads the string only if there is no object.
            match helm["values"].as_str().filter(|_| helm["valuesObject"].is_null()) {
                Some(yaml) => {
                    let parsed = values_of(yaml.as_bytes());
                    let chart = if parsed.is_ok() {
                        argo_chart(source)
                    } else {
                        ChartSource::Unsupported("values that are no YAML")
                    };
                    release(
                        name,
                        format!("{field}.helm.values"),
                        &parsed.unwrap_or_default().pop().unwrap_or_default(),
                        chart,
                    )
                }
                None => release(name, format!("{field}.helm.valuesObject"), &helm["valuesObject"], argo_chart(source)),
            }
        };
        charts.map(of_source).collect()
    }
}

fn first_set(object: &Value, fields: &[&'static str]) -> Option<ChartSource> {
    let is_set = |field: &&&str| !(object[**field].is_null() || object[**field] == json!([]));
    fields.iter().find(is_set).map(|field| ChartSource::Unsupported(field))
}

fn flux_chart(spec: &Value) -> ChartSource {
    let chart = &spec["chart"]["spec"];
    let unsupported = first_set(spec, &["valuesFrom", "postRenderers", "chartRef"])
        .or(first_set(chart, &["valuesFiles", "valuesFile"]));
    unsupported.unwrap_or_else(|| match text(&chart["sourceRef"]["kind"]) {
        "GitRepository" | "Bucket" => {
            ChartSource::Folder { path: text(&chart["chart"]).to_owned(), values_files: Vec::new() }
        }
        _ => {
            ChartSource::Packed { name: text(&chart["chart"]).to_owned(), version: text(&chart["version"]).to_owned() }
        }
    })
}

fn argo_chart(source: &Value) -> ChartSource {
    let helm = &source["helm"];
    let values_files = Vec::from_iter(items(&helm["valueFiles"]).iter().map(|file| text(file).to_owned()));
    let unsupported = first_set(helm, &["parameters", "fileParameters"]).or(first_set(source, &["plugin"]));
    unsupported.unwrap_or_else(|| match source["chart"].as_str() {
        None => ChartSource::Folder { path: text(&source["path"]).to_owned(), values_files },
        Some(_) if !values_files.is_empty() => ChartSource::Unsupported("valueFiles"),
        Some(name) => {
            ChartSource::Packed { name: name.to_owned(), version: text(&source["targetRevision"]).to_owned() }
        }
    })
}

fn gather(values: &Value, key: &mut Vec<String>, is_daemon: bool, lists: &mut Vec<ValuesList>) {
    let says_daemon = |word: &str| word.eq_ignore_ascii_case("daemonset");
    let is_daemon = is_daemon || key.last().is_some_and(|it| says_daemon(it));
    let is_daemon_here =
        is_daemon || ["kind", "mode", "type", "controllerType"].iter().any(|it| says_daemon(text(&values[it])));
    for (name, value) in children(values).into_iter().filter(|_| values.is_object()) {
        key.push(name.clone());
        if name == "tolerations" && !items(value).is_empty() {
            let spec =
                json!({"tolerations": value, "nodeSelector": values["nodeSelector"], "affinity": values["affinity"]});
            let object = json!({"metadata": {"name": key.join(".")}, "spec": {"template": {"spec": spec}}});
            let kind = if is_daemon_here { Kind::DaemonSet } else { Kind::Deployment };
            let json = object.to_string();
            if let Ok(Object::Workload(read)) = decode_proposal(kind, "default", &json)
                && !has_variable(&json)
            {
                lists.push(ValuesList { key: key.clone(), stand_in: Workload { is_fragment: false, ..read } });
            }
        }
        gather(value, key, is_daemon, lists);
        key.pop();
    }
}
