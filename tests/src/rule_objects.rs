//! Rules as cluster objects.

use serde_json::Value;

use crate::{Kind, Scene, repository_file, until};

pub const RULE: Kind = Kind { api_version: "epilogue.dev/v1", kind: "Rule", plural: "rules", namespaced: false };
pub const CLASS: Kind = Kind { kind: "RuleClass", plural: "ruleclasses", ..RULE };
pub const TEAM_RULE: Kind = Kind { kind: "NamespaceRule", plural: "namespacerules", namespaced: true, ..RULE };

impl Scene {
    /// Returns once the three kinds are served.
    pub async fn install_crds(&self) {
        let crds = serde_saphyr::from_multiple::<Value>(&repository_file("deploy/chart/files/crds.yaml")).unwrap();
        for crd in crds.iter().filter(|crd| crd.is_object()) {
            let name = crd["metadata"]["name"].as_str().unwrap();
            let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}?fieldManager=test");
            until("the CRD is applied", async || self.api.call("PATCH", &path, Some(crd)).await.ok()).await;
        }
        for kind in [RULE, CLASS, TEAM_RULE] {
            let path = kind.path(&self.namespace);
            until("the kind is served", async || self.api.call("GET", &path, None).await.ok()).await;
        }
    }
}
