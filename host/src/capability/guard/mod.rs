//! What no grant allows.

mod patch;

use std::sync::Arc;

use serde_json::{Value, json};

pub use patch::may_touch_ours;

use crate::cluster::Kind;
use crate::object::{Object, api_group};
use crate::rule::grant::is_offered_as_credential;
use crate::rule::{Reserved, RuleKind};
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
}
