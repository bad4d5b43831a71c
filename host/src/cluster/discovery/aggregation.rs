//! Tells the kinds that the API server stores itself from those of an aggregated API.

use super::Kind;
use crate::cluster::{ApiError, Cluster, Depth};
use crate::object::Identity;

/// Kubernetes' own groups that have a dot, less the `.k8s.io`. Others with that ending, such as `metrics`, are aggregated.
const BUILT_IN: [&str; 15] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
];

impl Cluster {
    /// Whether the kind is neither built in nor defined by a CRD.
    pub async fn is_aggregated(&self, kind: &Kind) -> Result<bool, ApiError> {
        let group = kind.group();
        if !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN.contains(&name)) {
            return Ok(false);
        }
        let definition = Identity { namespace: None, name: format!("{}.{group}", kind.plural), uid: String::new() };
        Ok(self.read_to(Depth::Metadata, &Kind::definition(), &definition).await?.is_none())
    }
}
