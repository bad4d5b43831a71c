//! Rules as cluster objects: what the host keeps of one, its status, and the CRDs.

mod crds;
mod status;

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

pub use crds::crds;
pub use status::{Condition, Counts, InForce, ObjectStatus};

use super::validate::API_VERSION;
use super::{Instance, Mode, NamespaceRule};
use crate::document::{Document, Origin, Parsed, Problem};
use crate::object::{Identity, Object};

/// On an object that is meant for an installation other than the default one.
const INSTANCE_LABEL: &str = "epilogue.dev/instance";
/// Only a forged one is larger.
const MAX_STATUS_BYTES: usize = 2 * NamespaceRule::MAX_SPEC_BYTES;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RuleKind {
    Rule,
    RuleClass,
    NamespaceRule,
}

impl RuleKind {
    pub const ALL: [Self; 3] = [Self::Rule, Self::RuleClass, Self::NamespaceRule];
    pub const API_VERSION: &str = API_VERSION;

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        Self::named(kind).filter(|_| api_version == API_VERSION)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Rule => "Rule",
            Self::RuleClass => "RuleClass",
            Self::NamespaceRule => "NamespaceRule",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Rule => "rules",
            Self::RuleClass => "ruleclasses",
            Self::NamespaceRule => "namespacerules",
        }
    }

    pub fn is_namespaced(self) -> bool {
        self == Self::NamespaceRule
    }

    /// The name of the source that stands for all objects of the kind. No file's name has the slash.
    pub fn all_sources(self) -> String {
        format!("{}/*", self.name())
    }
}

/// A Rule, RuleClass or NamespaceRule, without the parts that could be of any size.
#[derive(Debug)]
pub struct RuleObject {
    pub input: Arc<Input>,
    pub resource_version: String,
    pub status: ObjectStatus,
}

/// All that a load depends on.
#[derive(Debug, PartialEq)]
pub struct Input {
    pub kind: RuleKind,
    pub identity: Identity,
    pub generation: i64,
    pub created_at: Option<Timestamp>,
    /// It is being deleted, or has been labelled for another installation.
    pub is_leaving: bool,
    pub is_ours: bool,
    pub has_finalizer: bool,
    pub mode: Mode,
    /// As text, since most of the room goes to rules that never load.
    spec: Result<String, Problem>,
}

impl RuleObject {
    /// `None` if this installation has nothing to do with it.
    pub fn new(kind: RuleKind, object: &Object, instance: &Instance) -> Option<Self> {
        let (spec, status) = (&object.json()["spec"], &object.json()["status"]);
        let is_ours = object.label(INSTANCE_LABEL).unwrap_or("default") == instance.to_string();
        let has_finalizer = object.has_finalizer(&instance.rule_object_finalizer());
        let size = if kind.is_namespaced() { NamespaceRule::check_size(spec) } else { Ok(()) };
        let input = Input {
            kind,
            identity: object.identity(),
            generation: object.json()["metadata"]["generation"].as_i64().unwrap_or_default(),
            created_at: object.created_at(),
            is_leaving: object.is_deleting() || !is_ours,
            is_ours,
            has_finalizer,
            mode: Mode::deserialize(&spec["mode"]).unwrap_or_default(),
            spec: size.map(|()| spec.to_string()),
        };
        let status = Some(status).filter(|status| {
            status.to_string().len() <= MAX_STATUS_BYTES
                && NamespaceRule::check_size(&status["inForce"]["spec"]).is_ok()
        });
        (is_ours || has_finalizer).then(|| Self {
            input: Arc::new(input),
            resource_version: object.resource_version().to_owned(),
            status: status.and_then(|status| ObjectStatus::deserialize(status).ok()).unwrap_or_default(),
        })
    }

    /// For a NamespaceRule, the version that a host last ran.
    pub fn in_force(&self) -> Option<(NamespaceRule, &InForce)> {
        let in_force = self.status.in_force.as_ref()?;
        Some((NamespaceRule::read(self.input.document_with(&in_force.spec)).ok()?, in_force))
    }
}

impl Input {
    /// It stands where a file's name would.
    pub fn source(&self) -> String {
        format!("{}/{}", self.kind.name(), self.identity)
    }

    pub fn document(&self) -> Result<Document, Problem> {
        let spec = self.spec.as_ref().map_err(Problem::clone)?.parse();
        spec.map(|spec| self.document_with(&spec))
            .map_err(|error: serde_json::Error| Problem::new("/spec", error.to_string()))
    }

    pub fn parsed(&self) -> Parsed {
        match self.document() {
            Ok(document) => Parsed::Documents(vec![document]),
            Err(problem) => Parsed::Unreadable(Origin::named(self.source()).locate(&problem)),
        }
    }

    fn document_with(&self, spec: &Value) -> Document {
        let metadata = json!({"name": self.identity.name});
        let value = json!({"apiVersion": API_VERSION, "kind": self.kind.name(), "metadata": metadata, "spec": spec});
        Document { value, origin: Origin::named(self.source()) }
    }
}
