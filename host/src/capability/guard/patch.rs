//! Keeps a plugin's writes away from Epilogue's own finalizers and annotations.

use std::collections::BTreeMap;

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::{Guard, refusal};
use crate::capability::operation::{apply_patch, operations};
use crate::rule::names;
use crate::sandbox::CallError;

impl Guard {
    pub fn check_change(&self, before: &Value, after: &Value) -> Result<(), CallError> {
        if self.ours(before) == self.ours(after) {
            Ok(())
        } else {
            Err(refusal("change Epilogue's finalizers or annotations"))
        }
    }

    /// Tries a patch on a copy of the object, and ties it to that version so that the trial holds.
    pub fn pin_patch(&self, mut patch: Value, current: &Value) -> Result<Value, CallError> {
        if patch.is_array() {
            check_trial_cost(&operations(&patch)?)?;
        }
        let trial = apply_patch(current.clone(), &patch)?;
        self.check_change(current, &trial)?;

        let version = &current["metadata"]["resourceVersion"];
        if trial["metadata"]["resourceVersion"] != *version {
            return Err(CallError::api(409, "the object's resourceVersion is not the one in the patch"));
        }
        match &mut patch {
            Value::Array(operations) => {
                operations.push(json!({"op": "add", "path": "/metadata/resourceVersion", "value": version}))
            }
            merge => merge["metadata"]["resourceVersion"] = version.clone(),
        }
        Ok(patch)
    }

    fn ours<'a>(&self, object: &'a Value) -> (Vec<&'a str>, BTreeMap<&'a String, &'a Value>) {
        let finalizers = object["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        (
            finalizers.filter(|name| self.reserved.has_finalizer(name)).collect(),
            annotations.filter(|(key, _)| names::is_ours(key)).collect(),
        )
    }
}

/// Whether a patch has to go through [`Guard::pin_patch`], which costs a read.
pub fn may_touch_ours(patch: &Value) -> bool {
    if let Some(operations) = patch.as_array() {
        let is_risky = |path: &Value| {
            let steps: Vec<_> = path.as_str().unwrap_or_default().splitn(5, '/').collect();
            match steps.as_slice() {
                ["", "metadata", "annotations", key, ..] => names::is_ours(&key.replace("~1", "/")),
                ["", "metadata", field, ..] => ["annotations", "finalizers", ""].contains(field),
                ["", top, ..] => ["metadata", ""].contains(top),
                _ => true,
            }
        };
        return operations
            .iter()
            .any(|operation| is_risky(&operation["path"]) || operation.get("from").is_some_and(is_risky));
    }
    let touches_annotations =
        |annotations: &Value| annotations.as_object().is_none_or(|all| all.keys().any(|key| names::is_ours(key)));
    patch.get("metadata").is_some_and(|metadata| {
        !metadata.is_object()
            || metadata.get("finalizers").is_some()
            || metadata.get("annotations").is_some_and(touches_annotations)
    })
}

/// The trial runs in the host, where no limit of the sandbox applies.
fn check_trial_cost(operations: &[PatchOperation]) -> Result<(), CallError> {
    const MAX_OPERATIONS: usize = 100;
    const MAX_DEPTH: usize = 32;
    let is_unbounded = |operation: &PatchOperation| {
        matches!(operation, PatchOperation::Copy(_) | PatchOperation::Move(_)) || operation.path().count() > MAX_DEPTH
    };
    if operations.len() > MAX_OPERATIONS || operations.iter().any(is_unbounded) {
        return Err(CallError::invalid(format!(
            "a patch that changes finalizers or all annotations may have {MAX_OPERATIONS} operations, \
             {MAX_DEPTH} levels deep, and no copy or move"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::object::Object;
    use crate::sandbox::ErrorKind;

    fn try_patch(patch: Value) -> Result<Value, CallError> {
        let current = json!({"metadata": {
            "resourceVersion": "7",
            "finalizers": ["example.com/other", "epilogue.dev/a"],
            "annotations": {"status.epilogue.dev/a": "{}", "note": "x"},
        }});
        let guard = Guard::new(Arc::new(Object::new(current.clone())), Arc::default(), "host");
        if may_touch_ours(&patch) { guard.pin_patch(patch, &current) } else { Ok(patch) }
    }

    #[test]
    fn no_form_of_patch_reaches_our_entries() {
        for patch in [
            json!({"metadata": null}),
            json!({"metadata": {"finalizers": null}}),
            json!({"metadata": {"finalizers": ["example.com/other"]}}),
            json!({"metadata": {"annotations": null}}),
            json!({"metadata": {"annotations": {"skip.epilogue.dev/a": "why"}}}),
            json!([{"op": "remove", "path": "/metadata/finalizers/1"}]),
            json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "epilogue.dev/b"}]),
            json!([{"op": "remove", "path": "/metadata/annotations/status.epilogue.dev~1a"}]),
            json!([{"op": "move", "from": "/metadata/finalizers", "path": "/spec"}]),
            json!([{"op": "copy", "from": "/metadata/annotations/note", "path": "/metadata/annotations/skip.epilogue.dev~1a"}]),
            json!([{"op": "replace", "path": "", "value": {}}]),
            json!([{"op": "remove", "path": "x/metadata/finalizers"}]),
        ] {
            assert!(try_patch(patch.clone()).is_err(), "{patch}");
        }
    }

    #[test]
    fn other_finalizers_may_change_at_the_version_that_was_tried() {
        let merged = try_patch(json!({"metadata": {"finalizers": ["epilogue.dev/a"]}})).unwrap();
        assert_eq!(merged, json!({"metadata": {"finalizers": ["epilogue.dev/a"], "resourceVersion": "7"}}));
        let operations = try_patch(json!([{"op": "remove", "path": "/metadata/finalizers/0"}])).unwrap();
        assert_eq!(operations[1], json!({"op": "add", "path": "/metadata/resourceVersion", "value": "7"}));
        let stale = try_patch(json!({"metadata": {"finalizers": ["epilogue.dev/a"], "resourceVersion": "8"}}));
        assert_eq!(stale.unwrap_err().status, Some(409));
    }

    #[test]
    fn a_trial_that_could_exhaust_the_host_is_refused() {
        let add = |path: String| json!({"op": "add", "path": path, "value": {}});
        for mut operations in [vec![add("/x".to_owned()); 100], (1..=33).map(|depth| add("/x".repeat(depth))).collect()]
        {
            operations.push(json!({"op": "remove", "path": "/metadata/finalizers/0"}));
            assert_eq!(try_patch(operations.clone().into()).unwrap_err().kind, ErrorKind::Invalid);
            operations.remove(operations.len() - 2);
            assert!(try_patch(operations.into()).is_ok());
        }
    }

    #[test]
    fn ordinary_patches_need_no_read() {
        assert!(!may_touch_ours(&json!({"metadata": {"annotations": {"note": null}, "labels": null}, "spec": {}})));
        assert!(!may_touch_ours(
            &json!([{"op": "remove", "path": "/metadata/annotations/note"}, {"op": "remove", "path": "/data"}])
        ));
    }
}
