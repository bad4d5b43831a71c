//! What the ledger keeps of a RuleClass.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::document::Origin;
use crate::rule::{Class, Site};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClassRecord {
    pub spec: Map<String, Value>,
    /// The file or the object in which it was last seen.
    pub file: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin_digest: Option<String>,
    /// Why its rules cannot clean up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

impl ClassRecord {
    pub fn class(&self, name: &str, site: &Site) -> Option<Class> {
        let mut class = Class::from_outline(name, &self.spec, site)?;
        class.widest.origin = Origin::named(self.file.clone());
        Some(class)
    }
}
