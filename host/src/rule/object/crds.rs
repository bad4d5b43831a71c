//! The CustomResourceDefinitions, from the schemas of the types that read the documents.

use schemars::schema_for;
use serde_json::{Value, json};

use super::{ObjectStatus, RuleKind};
use crate::rule::spec::Spec;
use crate::rule::spec::team::{ClassSpec, TeamSpec};
use crate::rule::{MOST_RULES, NamespaceRule, names};

const ANY: &str = "x-kubernetes-preserve-unknown-fields";
const RULES: &str = "x-kubernetes-validations";

pub fn crds() -> Vec<Value> {
    RuleKind::ALL.map(crd).into()
}

fn crd(kind: RuleKind) -> Value {
    let (spec, short_name) = match kind {
        RuleKind::Rule => (schema_for!(Spec), "eprule"),
        RuleKind::RuleClass => (schema_for!(ClassSpec), "epclass"),
        RuleKind::NamespaceRule => (schema_for!(TeamSpec), "nsrule"),
    };
    let (spec, status) = (structural(spec.to_value()), structural(schema_for!(ObjectStatus).to_value()));
    let mut rules = vec![rule(
        "size(self.metadata.name) <= 63",
        "the name goes into a finalizer, and may have at most 63 characters",
    )];
    if kind != RuleKind::RuleClass {
        rules.push(rule(
            "!has(self.spec.mode) || self.spec.mode != 'Retire' || has(self.spec.retire) && has(self.spec.retire.confirm) \
             && self.spec.retire.confirm == self.metadata.name",
            "mode Retire runs the cleanup for live objects; if you mean that, set retire.confirm to the rule's name",
        ));
    }
    let schema = json!({
        "type": "object", "description": spec["description"], "required": ["spec"], RULES: rules,
        "properties": {"spec": spec, "status": status, "metadata": {"type": "object"}},
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{}.{}", kind.plural(), names::DOMAIN),
            // Deleting a CRD deletes every team's rules.
            "annotations": {
                "helm.sh/resource-policy": "keep",
                "kustomize.toolkit.fluxcd.io/prune": "disabled",
                "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
            },
        },
        "spec": {
            "group": names::DOMAIN,
            "scope": if kind.is_namespaced() { "Namespaced" } else { "Cluster" },
            "names": {
                "kind": kind.name(), "plural": kind.plural(), "singular": kind.name().to_lowercase(),
                "shortNames": [short_name], "categories": ["epilogue"],
            },
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema}, "additionalPrinterColumns": columns(kind),
            }],
        },
    })
}

fn columns(kind: RuleKind) -> Vec<Value> {
    let column = |name: &str, of_type: &str, path: &str| json!({"name": name, "type": of_type, "jsonPath": path});
    let ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    let own = match kind {
        RuleKind::Rule => [column("Plugin", "string", ".spec.plugin"), column("Reason", "string", &ready("reason"))],
        RuleKind::RuleClass => {
            [column("Plugin", "string", ".spec.plugin"), column("Rules", "integer", ".status.rules")]
        }
        RuleKind::NamespaceRule => {
            [column("Class", "string", ".spec.class"), column("Reason", "string", &ready("reason"))]
        }
    };
    let [first, second] = own;
    vec![
        first,
        column("Ready", "string", &ready("status")),
        second,
        column("Protected", "integer", ".status.protected"),
        column("Held", "integer", ".status.held"),
        column("Age", "date", ".metadata.creationTimestamp"),
        column("Message", "string", &ready("message")),
    ]
}

fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

/// What the API server can refuse by itself, as a patch for the type of this name. The host checks it all again.
fn refinements(name: &str) -> Value {
    let duration = json!({"pattern": r"^([0-9.]+(ns|us|µs|ms|s|m|h))+$"});
    let (text, list) = (json!({"minLength": 1}), json!({"minItems": 1}));
    let condition = json!({"minLength": 1, "maxLength": 4096});
    let one_of = |fields: &[&str]| {
        let given: Vec<_> = fields.iter().map(|field| format!("(has(self.{field}) ? 1 : 0)")).collect();
        json!({RULES: [rule(&format!("{} == 1", given.join(" + ")), &format!("needs exactly one of {}", fields.join(", ")))]})
    };
    let fields = |fields: Value| json!({"properties": fields});
    // Some clients drop a misspelt field with only a warning. Here that would widen the rule, so the host has to see it.
    let narrowing = |fields: Value| json!({"properties": fields, ANY: true});
    match name {
        "Spec" => fields(json!({"match": list, "plugin": text, "skipWhen": condition})),
        "ClassSpec" => fields(json!({
            "namespaces": list, "kinds": list, "plugin": text, "maxRules": {"minimum": 1, "maximum": MOST_RULES},
        })),
        "TeamSpec" => fields(json!({
            "class": {"minLength": 1, "maxLength": 63}, "skipWhen": condition,
            "match": {"minItems": 1, "maxItems": NamespaceRule::MOST_ENTRIES},
        })),
        "Match" => narrowing(json!({"namespaces": list, "labelSelector": text, "when": condition})),
        "TeamMatch" => narrowing(json!({"labelSelector": text, "when": condition})),
        "KubernetesGrant" => narrowing(json!({"apiGroups": list, "resources": list, "verbs": list})),
        "HttpGrant" => fields(json!({"url": {"pattern": "^[hH][tT][tT][pP][sS]?://"}, "methods": list})),
        "Limits" => fields(json!({"timeout": duration, "concurrency": {"minimum": 1, "maximum": 1024}})),
        "Retry" => fields(json!({"min": duration, "max": duration})),
        "Deadline" => fields(json!({"after": duration})),
        "Brake" => fields(json!({"per": duration, "max": {"minimum": 1, "maximum": 5000}})),
        "After" => one_of(&["rule", "finalizer"]),
        "Auth" => one_of(&["aws", "oauth2", "login"]),
        "ObjectStatus" => json!({
            "properties": {"conditions": {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}},
            "default": ObjectStatus::unread(),
        }),
        _ => json!({}),
    }
}

fn structural(root: Value) -> Value {
    let mut schema = convert(&root, &root);
    json_patch::merge(&mut schema, &refinements(root["title"].as_str().unwrap_or_default()));
    schema
}

/// Kubernetes takes no references, and no choice of types.
fn convert(node: &Value, root: &Value) -> Value {
    let choices = node["anyOf"].as_array().or(node["oneOf"].as_array()).map_or(&[][..], Vec::as_slice);
    let mut schema = match (node["$ref"].as_str().and_then(|path| path.strip_prefix("#/$defs/")), choices) {
        (Some(name), _) => {
            let mut schema = convert(&root["$defs"][name], root);
            json_patch::merge(&mut schema, &refinements(name));
            schema
        }
        (None, [inner, nothing]) if nothing["type"] == "null" => convert(inner, root),
        (None, []) => plain(node, root),
        (None, words) if words.iter().all(|word| word["type"] == "string") => {
            let names =
                words.iter().flat_map(|word| word["enum"].as_array().cloned().unwrap_or(vec![word["const"].clone()]));
            json!({"type": "string", "enum": names.collect::<Value>()})
        }
        (None, _) => json!({ANY: true}),
    };
    if let Some(text) = node["description"].as_str() {
        schema["description"] = text.replace('\n', " ").into();
    }
    schema
}

fn plain(node: &Value, root: &Value) -> Value {
    let Some(name) = node["type"].as_str().or(node["type"][0].as_str()) else { return json!({ANY: true}) };
    let kept = ["enum", "required"].into_iter().filter_map(|key| Some((key, node.get(key)?.clone())));
    let mut schema: Value = kept.chain([("type", name.into())]).collect();
    if node["format"] == "date-time" {
        schema["format"] = node["format"].clone();
    }
    // Otherwise the API server drops a field that was left blank, and `labelSelector:` would select everything.
    if node["type"].is_array() {
        schema["nullable"] = true.into();
    }
    for key in ["items", "additionalProperties"].into_iter().filter(|key| node[key].is_object()) {
        schema[key] = convert(&node[key], root);
    }
    if let Some(fields) = node["properties"].as_object() {
        schema["properties"] = fields.iter().map(|(name, field)| (name, convert(field, root))).collect();
    }
    schema
}

#[cfg(test)]
mod tests {
    use super::*;

    fn undescribed(schema: &Value, path: &str) -> Vec<String> {
        let fields = schema["properties"].as_object().into_iter().flatten().filter(|(name, _)| *name != "metadata");
        let mut found: Vec<_> = schema.get("items").map(|item| undescribed(item, path)).unwrap_or_default();
        for (name, field) in fields {
            found.extend(field["description"].is_null().then(|| format!("{path}.{name}")));
            found.extend(undescribed(field, &format!("{path}.{name}")));
        }
        found
    }

    #[test]
    fn kubectl_can_explain_every_field() {
        for crd in crds() {
            assert_eq!(undescribed(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], ""), [""; 0]);
        }
    }
}
