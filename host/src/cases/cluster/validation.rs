//! The API server's checks on metadata, and its most common ones on the kinds that cleanups write.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::defaults::group_kind;
use crate::rule::names;

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// What is wrong with an object.
pub fn faults(object: &Value, is_built_in: bool) -> Vec<String> {
    let mut check = Check { object, faults: Vec::new() };
    check.name();
    check.metadata(is_built_in);
    match group_kind(object) {
        ("", "ConfigMap" | "Secret") => check.data(),
        ("", "Pod") => check.pod("/spec", &["Always", "OnFailure", "Never"]),
        ("apps", "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet") => check.workload(),
        ("batch", "Job") => check.job("/spec"),
        ("batch", "CronJob") => {
            check.require("/spec/schedule");
            check.job("/spec/jobTemplate/spec");
        }
        _ => {}
    }
    check.faults
}

/// What is wrong with a change, although both objects may be valid.
pub fn forbidden_change(old: &Value, new: &Value) -> Option<String> {
    let is_deleting = !old["metadata"]["deletionTimestamp"].is_null();
    let had = |name: &Value| items(&old["metadata"]["finalizers"]).contains(name);
    if is_deleting && !items(&new["metadata"]["finalizers"]).iter().all(had) {
        return Some("metadata.finalizers: an object that is being deleted cannot get new ones".to_owned());
    }
    let is_locked = old["immutable"] == true;
    let fixed: &[&str] = match group_kind(old) {
        ("", "ConfigMap") if is_locked => &["/immutable", "/data", "/binaryData"],
        ("", "Secret") if is_locked => &["/immutable", "/data", "/type"],
        ("", "Secret") => &["/type"],
        ("", "Pod") if fixed_part_of_pod(old) != fixed_part_of_pod(new) => &["/spec"],
        ("", "PersistentVolumeClaim") => &["/spec/accessModes", "/spec/selector"],
        ("apps", _) => &["/spec/selector", "/spec/serviceName", "/spec/volumeClaimTemplates"],
        // Where its pods go may change until a suspended Job has started.
        ("batch", "Job") if old["spec"]["suspend"] == true => &["/spec/selector", "/spec/template/spec/containers"],
        ("batch", "Job") => &["/spec/selector", "/spec/template"],
        ("rbac.authorization.k8s.io", _) => &["/roleRef"],
        _ => &[],
    };
    let always = ["/metadata/uid", "/metadata/deletionTimestamp", "/metadata/deletionGracePeriodSeconds"];
    let changed = always.iter().chain(fixed).find(|pointer| old.pointer(pointer) != new.pointer(pointer))?;
    Some(format!("{}: field is immutable", path(changed)))
}

fn fixed_part_of_pod(pod: &Value) -> Value {
    let mut spec = pod["spec"].clone();
    json_patch::merge(&mut spec, &json!({"activeDeadlineSeconds": null, "schedulingGates": null, "tolerations": null}));
    for list in ["containers", "initContainers"] {
        let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        containers.for_each(|container| json_patch::merge(container, &json!({"image": null})));
    }
    spec
}

struct Check<'a> {
    object: &'a Value,
    faults: Vec<String>,
}

impl<'a> Check<'a> {
    fn name(&mut self) {
        let name = self.text("/metadata/name");
        let (is_legal, rule) = match group_kind(self.object) {
            ("", "Event") | ("certificates.k8s.io" | "policy" | "rbac.authorization.k8s.io", _) | (_, "IPAddress") => {
                (!["", ".", ".."].contains(&name) && !name.contains(['/', '%']), "a segment of a path")
            }
            ("", "Namespace") | ("apps", "StatefulSet") => (names::is_dns_label(name), "a DNS label"),
            ("", "Service") => (
                names::is_dns_label(name) && name.starts_with(char::is_alphabetic),
                "a DNS label that begins with a letter",
            ),
            ("batch", "Job") => (is_subdomain(name) && name.len() <= 63, "a DNS name of at most 63 characters"),
            ("batch", "CronJob") => (is_subdomain(name) && name.len() <= 52, "a DNS name of at most 52 characters"),
            _ => (is_subdomain(name), "a DNS name in lower case"),
        };
        self.ensure(is_legal, "/metadata/name", &format!("must be {rule}"));
    }

    fn metadata(&mut self, is_built_in: bool) {
        self.labels("/metadata/labels");
        let mut bytes = 0;
        for (key, value) in self.entries("/metadata/annotations") {
            self.ensure(
                names::is_qualified_name(&key.to_lowercase()),
                "/metadata/annotations",
                &format!("{key:?} is not a legal key"),
            );
            bytes += key.len() + value.len();
        }
        self.ensure(bytes <= MAX_ANNOTATION_BYTES, "/metadata/annotations", "may have at most 256 KiB");

        let finalizers: Vec<_> = items(self.at("/metadata/finalizers")).iter().filter_map(Value::as_str).collect();
        for name in &finalizers {
            let needs_a_domain = is_built_in && !["kubernetes", "orphan", "foregroundDeletion"].contains(name);
            let is_legal = names::is_qualified_name(name) && (name.contains('/') || !needs_a_domain);
            self.ensure(is_legal, "/metadata/finalizers", &format!("{name:?} is not of the form DOMAIN/NAME"));
        }
        let has_both = finalizers.contains(&"orphan") && finalizers.contains(&"foregroundDeletion");
        self.ensure(!has_both, "/metadata/finalizers", "cannot have both orphan and foregroundDeletion");

        let owners = items(self.at("/metadata/ownerReferences"));
        for index in 0..owners.len() {
            for field in ["apiVersion", "kind", "name", "uid"] {
                self.require(&format!("/metadata/ownerReferences/{index}/{field}"));
            }
        }
        let controllers = owners.iter().filter(|owner| owner["controller"] == true).count();
        self.ensure(controllers <= 1, "/metadata/ownerReferences", "only one may be the controller");
    }

    fn labels(&mut self, pointer: &str) {
        for (key, value) in self.entries(pointer) {
            self.ensure(names::is_qualified_name(key), pointer, &format!("{key:?} is not a legal key"));
            self.ensure(value.is_empty() || names::is_name(value), pointer, &format!("{value:?} is not a legal value"));
        }
    }

    fn data(&mut self) {
        let is_secret = self.object["kind"] == "Secret";
        let mut bytes = 0;
        for (pointer, is_base64) in [("/data", is_secret), ("/binaryData", true)] {
            for (key, value) in self.entries(pointer) {
                let has_legal_characters = key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
                let is_legal =
                    has_legal_characters && (1..=253).contains(&key.len()) && key != "." && !key.starts_with("..");
                self.ensure(is_legal, pointer, &format!("{key:?} is not a legal key"));
                bytes += if is_base64 { value.trim_end_matches('=').len() * 3 / 4 } else { value.len() };
            }
        }
        self.ensure(bytes <= 1 << 20, "/data", "may have at most 1 MiB");
    }

    fn workload(&mut self) {
        self.not_negative("/spec/replicas");
        self.require("/spec/selector");
        let labels = self.at("/spec/template/metadata/labels");
        let selects = self.entries("/spec/selector/matchLabels").iter().all(|(key, value)| labels[key] == *value);
        self.ensure(selects, "/spec/template/metadata/labels", "do not match the selector");
        self.labels("/spec/template/metadata/labels");
        self.pod("/spec/template/spec", &["Always"]);
    }

    fn job(&mut self, spec: &str) {
        for field in ["activeDeadlineSeconds", "backoffLimit", "completions", "parallelism", "ttlSecondsAfterFinished"]
        {
            self.not_negative(&format!("{spec}/{field}"));
        }
        self.labels(&format!("{spec}/template/metadata/labels"));
        self.pod(&format!("{spec}/template/spec"), &["OnFailure", "Never"]);
    }

    fn pod(&mut self, spec: &str, restart_policies: &[&str]) {
        let pointer = format!("{spec}/restartPolicy");
        let is_allowed = restart_policies.contains(&self.at(&pointer).as_str().unwrap_or("Always"));
        self.ensure(is_allowed, &pointer, &format!("must be {}", restart_policies.join(" or ")));
        self.require(&format!("{spec}/containers/0"));
        let volumes = items(self.at(&format!("{spec}/volumes")));
        let mut taken = BTreeSet::new();
        for list in ["containers", "initContainers"] {
            for (index, container) in items(self.at(&format!("{spec}/{list}"))).iter().enumerate() {
                let at = |field: &str| format!("{spec}/{list}/{index}/{field}");
                let name = self.text(&at("name"));
                self.ensure(
                    names::is_dns_label(name) && taken.insert(name),
                    &at("name"),
                    "must be a DNS label, and unique",
                );
                self.require(&at("image"));
                let has_volume = |mount: &Value| volumes.iter().any(|volume| volume["name"] == mount["name"]);
                let are_mountable = items(&container["volumeMounts"]).iter().all(has_volume);
                self.ensure(are_mountable, &at("volumeMounts"), "names a volume that the pod does not have");
                (0..items(&container["env"]).len()).for_each(|index| self.require(&at(&format!("env/{index}/name"))));
            }
        }
    }

    fn require(&mut self, pointer: &str) {
        self.ensure(!self.at(pointer).is_null() && self.at(pointer) != "", pointer, "Required value");
    }

    fn not_negative(&mut self, pointer: &str) {
        self.ensure(self.at(pointer).as_i64().is_none_or(|number| number >= 0), pointer, "may not be negative");
    }

    fn ensure(&mut self, holds: bool, pointer: &str, otherwise: &str) {
        self.faults.extend((!holds).then(|| format!("{}: {otherwise}", path(pointer))));
    }

    fn at(&self, pointer: &str) -> &'a Value {
        self.object.pointer(pointer).unwrap_or(&Value::Null)
    }

    fn text(&self, pointer: &str) -> &'a str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn entries(&self, pointer: &str) -> Vec<(&'a str, &'a str)> {
        let entries = self.at(pointer).as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default())).collect()
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Kubernetes does not limit the length of each part.
fn is_subdomain(name: &str) -> bool {
    let is_part = |part: &str| {
        let has_legal_characters = part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        has_legal_characters && !part.is_empty() && !part.starts_with('-') && !part.ends_with('-')
    };
    name.len() <= 253 && name.split('.').all(is_part)
}

/// A JSON pointer, as people write it.
pub fn path(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}
