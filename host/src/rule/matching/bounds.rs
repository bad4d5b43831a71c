//! The kind and the namespaces of a match entry, without its selection.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bounds {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude_namespaces: Vec<String>,
    /// The host's `--namespace` flags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub within: Vec<String>,
}

impl Bounds {
    pub fn of_kind(api_version: &str, kind: &str) -> Self {
        let (api_version, kind) = (api_version.to_owned(), kind.to_owned());
        Self { api_version, kind, namespaces: None, exclude_namespaces: Vec::new(), within: Vec::new() }
    }

    /// Lists that between them show every object within the bounds. `None` is the whole cluster.
    pub fn namespaces_to_list(&self) -> Vec<Option<&str>> {
        let named = self
            .namespaces
            .as_ref()
            .filter(|names| self.within.is_empty() && !names.iter().any(|name| name.contains('*')));
        match named.unwrap_or(&self.within) {
            names if names.is_empty() => vec![None],
            names => names.iter().map(|name| Some(name.as_str())).collect(),
        }
    }
}
