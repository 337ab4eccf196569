//! The merge patches of a surge.

use serde_json::{Value, json};
use taintctl_core::api::Kind;
use taintctl_core::api::surge_marks::{Bounds, RaisedBounds, SURGED_BOUNDS, SURGED_FOR, SURGED_FROM, SurgeMark};

pub(crate) fn scale(version: &str, replicas: u32, mark: &SurgeMark) -> Value {
    let labels = json!({SURGED_FROM: mark.from.map(|from| from.to_string()), SURGED_FOR: mark.node});
    json!({"metadata": {"resourceVersion": version, "labels": labels}, "spec": {"replicas": replicas}})
}

pub(crate) fn set_bounds(kind: Kind, version: &str, bounds: Bounds, mark: RaisedBounds) -> Value {
    let [min, max] = Bounds::fields(kind);
    let metadata = json!({"resourceVersion": version, "annotations": {SURGED_BOUNDS: mark.to_string()}});
    json!({"metadata": metadata, "spec": {min: bounds.min, max: bounds.max}})
}

/// The surge's manager is the one that owns the mark, whatever `--field-manager` was.
pub(crate) fn remove_mark(kind: Kind, version: &str, mut stored: Value) -> Value {
    let (place, marks, fields): (_, &[_], &[_]) = match kind == Kind::Deployment {
        true => ("labels", &[SURGED_FROM, SURGED_FOR], &["replicas"]),
        false => ("annotations", &[SURGED_BOUNDS], &Bounds::fields(kind)),
    };
    let mut managers = stored["metadata"]["managedFields"].take();
    for owned in managers.as_array_mut().into_iter().flatten().filter_map(|manager| manager.get_mut("fieldsV1")) {
        if owned["f:metadata"][format!("f:{place}")][format!("f:{}", marks[0])].is_object()
            && let Some(Value::Object(spec)) = owned.get_mut("f:spec")
        {
            fields.iter().for_each(|field| _ = spec.remove(&format!("f:{field}")));
            // An empty set would claim the spec itself.
            if spec.is_empty() {
                owned.as_object_mut().map(|owned| owned.remove("f:spec"));
            }
        }
    }
    let removed: Value = marks.iter().map(|&mark| (mark, Value::Null)).collect();
    json!({"metadata": {"resourceVersion": version, place: removed, "managedFields": managers}})
}
