//! Finds where a kind is served. It asks only for that kind's group, so a broken API elsewhere
//! does no harm.

mod aggregation;
mod resources;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use serde_json::Value;

use super::{ApiError, Cluster, Depth, Query, Request};
use crate::object::{Identity, Object, api_group};
use crate::rule::{Bounds, Match};
use crate::text::{self, url_encoded};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindName {
    pub api_version: String,
    pub kind: String,
}

impl KindName {
    pub fn of(bounds: &Bounds) -> Self {
        Self { api_version: bounds.api_version.clone(), kind: bounds.kind.clone() }
    }

    pub fn matched_by(entry: &Match) -> Self {
        Self { api_version: entry.api_version.clone(), kind: entry.kind.clone() }
    }
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

impl fmt::Display for KindName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", text::line(&self.kind), self.api_version)
    }
}

#[derive(Debug)]
pub struct Kind {
    pub name: KindName,
    pub plural: String,
    pub namespaced: bool,
}

impl Kind {
    pub fn secret() -> Self {
        let name = KindName { api_version: "v1".to_owned(), kind: "Secret".to_owned() };
        Self { name, plural: "secrets".to_owned(), namespaced: true }
    }

    fn definition() -> Self {
        let (api_version, kind) = ("apiextensions.k8s.io/v1".to_owned(), "CustomResourceDefinition".to_owned());
        Self { name: KindName { api_version, kind }, plural: "customresourcedefinitions".to_owned(), namespaced: false }
    }

    pub fn group(&self) -> &str {
        api_group(&self.name.api_version)
    }

    pub fn collection_path(&self, namespace: Option<&str>) -> String {
        match namespace {
            Some(namespace) => {
                format!("{}/namespaces/{}/{}", root(&self.name.api_version), url_encoded(namespace), self.plural)
            }
            None => format!("{}/{}", root(&self.name.api_version), self.plural),
        }
    }

    pub fn object_path(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.collection_path(namespace), url_encoded(name))
    }

    pub(super) fn path_of(&self, target: &Identity) -> String {
        self.object_path(target.namespace.as_deref(), &target.name)
    }

    /// List items and metadata-only objects do not say what kind they are.
    pub(super) fn object(&self, mut json: Value) -> Result<Object, ApiError> {
        if !json["metadata"]["uid"].is_string() {
            return Err(ApiError::Unreachable("unreadable reply: an object has no UID".to_owned()));
        }
        json["apiVersion"] = self.name.api_version.as_str().into();
        json["kind"] = self.name.kind.as_str().into();
        Ok(Object::new(json))
    }
}

impl Cluster {
    /// `name.api_version` must already be known to be well-formed.
    pub async fn kind(&self, name: &KindName) -> Result<Arc<Kind>, ApiError> {
        if let Some(kind) = self.kinds.lock().get(name) {
            return Ok(kind.clone());
        }
        let resources = self.resources(&name.api_version).await?;
        let Some(resource) = resources.iter().find(|resource| resource.kind == name.kind) else {
            let nearest = text::nearest(&name.kind, resources.iter().map(|resource| resource.kind.as_str()));
            let hint = nearest.map_or("is its CRD installed, at that version?".to_owned(), |nearest| {
                format!("the nearest there is {nearest}")
            });
            return Err(ApiError::NotServed(format!("the cluster does not serve {name}; {hint}")));
        };
        let kind =
            Arc::new(Kind { name: name.clone(), plural: resource.name.clone(), namespaced: resource.namespaced });
        self.kinds.lock().insert(name.clone(), kind.clone());
        Ok(kind)
    }

    /// `None` if the kind does not exist, so that there are no objects of it. A CRD that serves no version still has
    /// its objects, which is [`ApiError::NotServed`].
    pub async fn kind_in_any_version(&self, name: &KindName) -> Result<Option<Arc<Kind>>, ApiError> {
        if let Some(kind) = self.served_in_any_version(name).await? {
            return Ok(Some(kind));
        }
        match self.definition_of(name).await {
            Ok(None) => Ok(None),
            Ok(Some(crd)) => Err(ApiError::NotServed(format!(
                "no version of it is served, but its CRD {crd} exists, so it may have objects; serve a version, or delete the CRD"
            ))),
            Err(error) if error.is_forbidden() => Err(ApiError::MayBeAbsent),
            Err(error) => Err(error),
        }
    }

    /// The name of the kind's CRD, if it has one.
    async fn definition_of(&self, name: &KindName) -> Result<Option<String>, ApiError> {
        let group = api_group(&name.api_version);
        if !group.contains('.') {
            return Ok(None);
        }
        let definitions = Kind::definition();
        // A CRD is named PLURAL.GROUP, and only its spec has the kind.
        let mut in_group = Vec::new();
        let note = |crd: Object| {
            in_group.extend(crd.name().split_once('.').filter(|(_, its)| *its == group).map(|_| crd.identity()));
            ControlFlow::<()>::Continue(())
        };
        self.list(&definitions, &Query { is_lean: true, ..Query::new(None, Depth::Metadata) }, note).await?;
        for crd in in_group {
            if self.read(&definitions, &crd).await?.is_some_and(|crd| crd.json()["spec"]["names"]["kind"] == name.kind)
            {
                return Ok(Some(crd.name));
            }
        }
        Ok(None)
    }

    async fn served_in_any_version(&self, name: &KindName) -> Result<Option<Arc<Kind>>, ApiError> {
        self.forget_kind(name);
        let mut versions = vec![name.api_version.clone()];
        if let Some((group, _)) = name.api_version.split_once('/') {
            match self.send(Request::get(format!("/apis/{group}"))).await {
                Err(ApiError::NotServed(_)) => return Ok(None),
                reply => versions.extend(
                    serde_json::from_slice::<APIGroup>(&reply?)?
                        .versions
                        .into_iter()
                        .map(|version| version.group_version),
                ),
            }
        }
        for api_version in versions {
            match self.kind(&KindName { api_version, kind: name.kind.clone() }).await {
                Err(ApiError::NotServed(_)) => {}
                found => return found.map(Some),
            }
        }
        Ok(None)
    }

    /// Call after [`ApiError::NotServed`]: the kind may come back under another plural or scope.
    pub fn forget_kind(&self, name: &KindName) {
        self.kinds.lock().remove(name);
    }
}
