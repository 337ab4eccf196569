//! The `AdmissionReview` that comes in, and the one that goes back.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use taintctl_core::api::{Kind, Object};
use taintctl_core::policy::{Objection, Requester};
use taintctl_manifest::decode_proposal;

/// A pod that tolerates everything offends every pool in the same way.
const MOST_OBJECTIONS: usize = 3;

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request<'a> {
    uid: Cow<'a, str>,
    kind: TypeName,
    #[serde(default)]
    pub(super) namespace: String,
    #[serde(default)]
    pub(super) sub_resource: String,
    #[serde(default)]
    user_info: User,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TypeName {
    group: String,
    version: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
    groups: Vec<String>,
}

/// What a request is about.
pub(super) enum Subject {
    Object { new: Box<Object>, old: Option<Box<Object>> },
    Binding { pod: String, node: String },
    Other,
}

impl<'a> Request<'a> {
    pub(super) fn parse(body: &'a [u8]) -> Result<Self, String> {
        let review: Result<Review<'_>, _> = serde_json::from_slice(body);
        review.map(|it| it.request).map_err(|error| format!("this is no AdmissionReview: {error}"))
    }

    pub(super) fn requester(&self) -> Requester<'_> {
        Requester { name: &self.user_info.username, groups: &self.user_info.groups }
    }

    /// The whole object, for the few fields that the model lacks.
    pub(super) fn whole_object(&self) -> Value {
        self.object.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }

    /// A pod's `spec.affinity`, without the cost of building the rest of it.
    pub(super) fn affinity(&self) -> Value {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Part {
            spec: Option<Box<Part>>,
            affinity: Option<serde_json::Map<String, Value>>,
        }

        let pod: Option<Part> = self.object.and_then(|json| serde_json::from_str(json.get()).ok());
        pod.and_then(|pod| pod.spec?.affinity).unwrap_or_default().into()
    }

    pub(super) fn subject(&self) -> Result<Subject, String> {
        let TypeName { group, version, kind: name } = &self.kind;
        let unreadable = |cause| format!("cannot read the {name}: {cause}");
        if group.is_empty() && name == "Binding" {
            let binding = self.whole_object();
            let named = |part: &str| binding[part]["name"].as_str().map(str::to_owned);
            let names = named("metadata").zip(named("target")).ok_or_else(|| unreadable("it lacks a name".to_owned()));
            return names.map(|(pod, node)| Subject::Binding { pod, node });
        }
        let (Some(kind), Some(new)) = (Kind::of(&format!("{group}/{version}"), name), self.object) else {
            return Ok(Subject::Other);
        };
        let decode =
            |json: &RawValue| decode_proposal(kind, &self.namespace, json.get()).map(Box::new).map_err(unreadable);
        Ok(Subject::Object { new: decode(new)?, old: self.old_object.map(decode).transpose()? })
    }

    pub(super) fn answer(&self, verdict: Verdict) -> String {
        let mut response = json!({"uid": self.uid, "allowed": verdict.refusal.is_none()});
        if let Some(message) = verdict.refusal {
            response["status"] = json!({"code": 403, "reason": "Forbidden", "message": message});
        }
        if !verdict.patch.is_empty() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(Value::from(verdict.patch).to_string()).into();
        }
        if !verdict.warnings.is_empty() {
            // The API server drops a warning with a control character in it.
            response["warnings"] = verdict.warnings.iter().map(|it| it.replace(char::is_control, " ")).collect();
        }
        format!(r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{response}}}"#)
    }
}

#[derive(Default)]
pub(super) struct Verdict {
    pub(super) refusal: Option<String>,
    pub(super) warnings: Vec<String>,
    /// JSON Patch operations.
    pub(super) patch: Vec<Value>,
}

impl Verdict {
    pub(super) fn warning(warnings: Vec<String>) -> Self {
        Self { warnings, ..Self::default() }
    }

    pub(super) fn of(objections: &[Objection<'_>]) -> Self {
        let some = |is_enforced: bool| {
            let mut all = objections.iter().filter(|objection| objection.is_enforced() == is_enforced);
            let mut texts: Vec<_> = all.by_ref().take(MOST_OBJECTIONS).map(ToString::to_string).collect();
            texts.extend(Some(all.count()).filter(|&more| more > 0).map(|more| format!("{more} more pools object")));
            texts
        };
        let warnings = some(false).into_iter().map(|it| format!("mode: Enforce would refuse this: {it}")).collect();
        Self { refusal: Some(some(true).join(". Also, ")).filter(|it| !it.is_empty()), ..Self::warning(warnings) }
    }

    pub(super) fn outcome(&self) -> &'static str {
        match self {
            Self { refusal: Some(_), .. } => "refused",
            Self { patch, .. } if !patch.is_empty() => "changed",
            Self { warnings, .. } if !warnings.is_empty() => "warned",
            _ => "allowed",
        }
    }
}
