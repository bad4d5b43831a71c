//! What no grant allows.

use std::collections::BTreeMap;
use std::sync::Arc;

use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::operation::{apply_patch, operations};
use crate::cluster::Kind;
use crate::object::{Object, api_group};
use crate::rule::RuleKind;
use crate::rule::grant::is_offered_as_credential;
use crate::rule::{Reserved, names};
use crate::sandbox::CallError;

/// The kinds that hold the host's own state, and the rules with these very grants.
const HOST_STATE: [(&str, &str); 2] = [("", "ConfigMap"), ("coordination.k8s.io", "Lease")];

/// Names an object that a plugin wants to reach.
#[derive(PartialEq)]
pub struct Address<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Address<'a> {
    fn of(object: &'a Object) -> Self {
        Self {
            group: api_group(object.api_version()),
            kind: object.kind(),
            namespace: object.namespace(),
            name: object.name(),
        }
    }
}

pub struct Guard {
    /// The target, as the plugin may see it.
    pub target: Arc<Object>,
    reserved: Arc<Reserved>,
    host_namespace: String,
}

impl Guard {
    pub fn new(target: Arc<Object>, reserved: Arc<Reserved>, host_namespace: &str) -> Self {
        let mut guard = Self { target, reserved, host_namespace: host_namespace.to_owned() };
        let address = Address::of(&guard.target);
        if guard.is_injected_secret(&address) || guard.check_labels(&address, guard.target.json()).is_err() {
            let mut json = guard.target.json().clone();
            json["data"] = json!({});
            // `kubectl apply` and its kin copy the data into annotations.
            json["metadata"]["annotations"] = json!({});
            guard.target = Arc::new(Object::new(json));
        }
        guard
    }

    pub fn check_address(&self, address: &Address<'_>) -> Result<(), CallError> {
        let Address { kind, namespace, name, .. } = address;
        let namespace = namespace.unwrap_or_default();
        if self.is_injected_secret(address) {
            return Err(refusal(&format!("touch Secret {namespace}/{name}, which a rule injects")));
        }
        if is_rule_object(address.group, kind) {
            return Err(refusal(&format!("touch a {kind}, which says what plugins may do")));
        }
        let is_host_state = HOST_STATE.contains(&(address.group, kind))
            && namespace == self.host_namespace
            && (*name == "epilogue" || name.starts_with("epilogue-"));
        if is_host_state {
            return Err(refusal(&format!("touch {kind} {namespace}/{name}, whose name is reserved for the host")));
        }
        Ok(())
    }

    /// Whether [`Guard::check_labels`] has a say, which costs a read.
    pub fn depends_on_labels(&self, address: &Address<'_>) -> bool {
        (address.group, address.kind) == ("", "Secret")
            && self.reserved.has_labelled_secrets(address.namespace.unwrap_or_default())
    }

    pub fn check_labels(&self, address: &Address<'_>, object: &Value) -> Result<(), CallError> {
        if is_offered_as_credential(object) && self.depends_on_labels(address) {
            let (namespace, name) = (address.namespace.unwrap_or_default(), address.name);
            return Err(refusal(&format!("touch Secret {namespace}/{name}, which is labelled as a credential")));
        }
        Ok(())
    }

    pub fn check_delete(&self, address: &Address<'_>, uid: &str) -> Result<(), CallError> {
        if uid == self.target.uid() || *address == Address::of(&self.target) {
            return Err(refusal("delete its own target"));
        }
        if !self.target.is_deleting() && self.takes_target_along(address, uid) {
            return Err(refusal("delete the owner, the namespace or a CRD of its live target"));
        }
        if (address.group, address.kind, address.name) == ("", "Namespace", self.host_namespace.as_str()) {
            return Err(refusal("delete the host's namespace"));
        }
        Ok(())
    }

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

    /// Leaves out of a list what [`Guard::check_address`] would refuse.
    pub fn filter_page(&self, kind: &Kind, namespace: Option<&str>, page: String) -> serde_json::Result<String> {
        let (group, kind) = (kind.group(), kind.name.kind.as_str());
        let may_list_host_state =
            HOST_STATE.contains(&(group, kind)) && namespace.is_none_or(|name| name == self.host_namespace);
        if (group, kind) != ("", "Secret") && !may_list_host_state && !is_rule_object(group, kind) {
            return Ok(page);
        }
        let mut page: Value = serde_json::from_str(&page)?;
        if let Some(items) = page.get_mut("items").and_then(Value::as_array_mut) {
            items.retain(|item| {
                let field = |name| item["metadata"][name].as_str();
                let address =
                    Address { group, kind, namespace: field("namespace"), name: field("name").unwrap_or_default() };
                self.check_address(&address).and_then(|()| self.check_labels(&address, item)).is_ok()
            });
        }
        serde_json::to_string(&page)
    }

    fn takes_target_along(&self, address: &Address<'_>, uid: &str) -> bool {
        let mut owners = self.target.json()["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        match (address.group, address.kind) {
            _ if owners.any(|owner| owner["uid"] == uid) => true,
            ("", "Namespace") => self.target.namespace() == Some(address.name),
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                address.name.split_once('.').is_some_and(|(_, group)| group == api_group(self.target.api_version()))
            }
            _ => false,
        }
    }

    fn is_injected_secret(&self, address: &Address<'_>) -> bool {
        (address.group, address.kind) == ("", "Secret")
            && self.reserved.has_secret(address.namespace.unwrap_or_default(), address.name, &self.host_namespace)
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

fn is_rule_object(group: &str, kind: &str) -> bool {
    group == api_group(RuleKind::API_VERSION) && RuleKind::named(kind).is_some()
}

fn refusal(what: &str) -> CallError {
    CallError::denied(format!("whatever its grants, a plugin may not {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;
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
    fn nothing_may_be_deleted_that_would_take_a_live_target_along() {
        let mut target = json!({"apiVersion": "a.io/v1", "kind": "A", "metadata": {"namespace": "n", "ownerReferences": [{"uid": "owner"}]}});
        let crd = ("apiextensions.k8s.io", "CustomResourceDefinition");
        let cases = [
            (("apps", "Deployment"), "d", "owner", true),
            (("apps", "Deployment"), "d", "u", false),
            (("", "Namespace"), "n", "u", true),
            (("", "Namespace"), "m", "u", false),
            (crd, "as.a.io", "u", true),
            (crd, "bs.b.a.io", "u", false),
        ];
        for is_live in [true, false] {
            let guard = Guard::new(Arc::new(Object::new(target.clone())), Arc::default(), "host");
            for ((group, kind), name, uid, takes_it_along) in cases {
                let refused = guard.check_delete(&Address { group, kind, namespace: None, name }, uid).is_err();
                assert_eq!(refused, is_live && takes_it_along, "{kind} {name}");
            }
            target["metadata"]["deletionTimestamp"] = json!("2020-01-01T00:00:00Z");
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
