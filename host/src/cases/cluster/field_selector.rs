//! Field selectors. The API server takes only a few fields of each kind.

use serde_json::Value;

use super::objects::Collection;

pub struct FieldSelector(Vec<Term>);

struct Term {
    path: String,
    /// What an object without the field counts as having.
    default: &'static str,
    is_equal: bool,
    value: String,
}

impl FieldSelector {
    pub fn parse(text: &str, at: &Collection) -> Result<Self, String> {
        let mut is_escaped = false;
        let terms = text.split(|c| {
            let splits = c == ',' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            splits
        });
        terms.filter(|term| !term.is_empty()).map(|term| Term::parse(term, at)).collect::<Result<_, _>>().map(Self)
    }

    pub fn matches(&self, object: &Value) -> bool {
        self.0.iter().all(|term| {
            let actual = match term.path.split('.').fold(object, |value, step| &value[step]) {
                Value::Null => term.default.to_owned(),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            };
            (actual == term.value) == term.is_equal
        })
    }

    /// Whether the API server reads one object, in place of a list.
    pub fn names_one(&self) -> bool {
        self.0.iter().any(|term| term.path == "metadata.name" && term.is_equal)
    }
}

impl Term {
    fn parse(term: &str, at: &Collection) -> Result<Self, String> {
        let malformed = || format!("{term:?} is not a field selector");
        let (field, value) = term.split_once('=').ok_or_else(malformed)?;
        let (field, is_equal, value) = match field.strip_suffix('!') {
            Some(field) => (field, false, value),
            None => (field, true, value.strip_prefix('=').unwrap_or(value)),
        };
        let value = unescape(value).ok_or_else(malformed)?;
        let known = selectable(at);
        if !known.contains(&field) {
            let hint = if at.traits.is_built_in { "" } else { "; a case gives a CRD's selectableFields under `kinds`" };
            return Err(format!(
                "field label not supported: {field}; {} has {}{hint}",
                at.kind.plural,
                known.join(", ")
            ));
        }
        let (path, default) = match (at.group_kind(), field) {
            (("batch", "Job"), "status.successful") => ("status.succeeded", "0"),
            (("", "Event"), "source") => ("source.component", ""),
            (("", _), "spec.hostNetwork" | "spec.unschedulable") => (field, "false"),
            (("", "ReplicationController"), "status.replicas") => (field, "0"),
            _ => (field, ""),
        };
        Ok(Self { path: path.to_owned(), default, is_equal, value })
    }
}

fn unescape(value: &str) -> Option<String> {
    let (mut plain, mut characters) = (String::new(), value.chars());
    while let Some(c) = characters.next() {
        plain.push(match c {
            '\\' => characters.next().filter(|escaped| r"\,=".contains(*escaped))?,
            '=' => return None,
            _ => c,
        });
    }
    Some(plain)
}

fn selectable(at: &Collection) -> Vec<&str> {
    let own = match at.group_kind() {
        ("", "Event") => {
            "involvedObject.apiVersion involvedObject.fieldPath involvedObject.kind involvedObject.name \
             involvedObject.namespace involvedObject.resourceVersion involvedObject.uid reason reportingComponent \
             source type"
        }
        ("", "Namespace") => "status.phase",
        ("", "Node") => "spec.unschedulable",
        ("", "Pod") => {
            "spec.hostNetwork spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName \
             status.nominatedNodeName status.phase status.podIP"
        }
        ("", "ReplicationController") => "status.replicas",
        ("", "Secret") => "type",
        ("", "Service") => "spec.clusterIP spec.type",
        ("batch", "Job") => "status.successful",
        ("certificates.k8s.io", "CertificateSigningRequest") => "spec.signerName",
        ("events.k8s.io", "Event") => {
            "reason regarding.apiVersion regarding.fieldPath regarding.kind regarding.name regarding.namespace \
             regarding.resourceVersion regarding.uid reportingController type"
        }
        ("resource.k8s.io", "ResourceSlice") => "spec.driver spec.nodeName",
        _ => "",
    };
    let has_namespace = at.kind.namespaced || (at.traits.is_built_in && own.is_empty());
    let declared = at.traits.selectable_fields.iter().map(|field| field.trim_start_matches('.'));
    let common = ["metadata.name"].into_iter().chain(has_namespace.then_some("metadata.namespace"));
    common.chain(own.split_whitespace()).chain(declared).collect()
}
