//! Discovery of every kind, for the commands. The host itself never needs it.

use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResource, APIResourceList};

use super::{Kind, KindName};
use crate::cluster::{ApiError, Cluster, Request};
use crate::object::api_group;
use crate::text;

/// What the cluster serves, with each group's preferred version first.
pub struct ServedResources {
    resources: Vec<(String, APIResource)>,
    /// The API versions that did not answer, and why.
    pub broken: Vec<(String, ApiError)>,
}

impl ServedResources {
    /// Each kind that a namespace can contain, in one version.
    pub fn namespaced_kinds(&self) -> Vec<Arc<Kind>> {
        let mut kinds: Vec<Arc<Kind>> = Vec::new();
        for (api_version, resource) in &self.resources {
            let is_known =
                kinds.iter().any(|kind| (kind.group(), &kind.plural) == (api_group(api_version), &resource.name));
            let can = |verb: &str| resource.verbs.iter().any(|served| served == verb);
            if resource.namespaced && can("list") && can("delete") && !is_known {
                kinds.push(kind(api_version, resource));
            }
        }
        kinds
    }
}

impl Cluster {
    pub async fn served_resources(&self) -> Result<ServedResources, ApiError> {
        let groups: APIGroupList = serde_json::from_slice(&self.send(Request::get("/apis".to_owned())).await?)?;
        let versions = groups.groups.into_iter().flat_map(|group| {
            let others = group.versions.iter().filter(|version| Some(*version) != group.preferred_version.as_ref());
            group
                .preferred_version
                .iter()
                .chain(others)
                .map(|version| version.group_version.clone())
                .collect::<Vec<_>>()
        });
        let ask = async |api_version: String| (self.resources(&api_version).await, api_version);
        let mut replies = futures::stream::iter(versions).map(ask).buffered(16);
        let core = self.resources("v1").await?.into_iter().map(|resource| ("v1".to_owned(), resource));
        let mut served = ServedResources { resources: core.collect(), broken: Vec::new() };
        while let Some((reply, api_version)) = replies.next().await {
            match reply {
                Ok(resources) => {
                    served.resources.extend(resources.into_iter().map(|resource| (api_version.clone(), resource)))
                }
                Err(error) => served.broken.push((api_version, error)),
            }
        }
        Ok(served)
    }

    /// The kind that kubectl would take this for: a kind, plural or short name, perhaps with `.GROUP` or `.VERSION.GROUP`.
    pub async fn resolve(&self, word: &str) -> Result<Arc<Kind>, ApiError> {
        let word = word.to_lowercase();
        let (name, suffix) = word.split_once('.').map_or((word.as_str(), None), |(name, suffix)| (name, Some(suffix)));
        let is_called = |resource: &APIResource| {
            let mut names =
                [&resource.name, &resource.singular_name].into_iter().chain(resource.short_names.iter().flatten());
            resource.kind.eq_ignore_ascii_case(name) || names.any(|known| known == name)
        };
        if suffix.is_none()
            && let Some(resource) = self.resources("v1").await?.iter().find(|resource| is_called(resource))
        {
            return Ok(kind("v1", resource));
        }
        let is_in = |api_version: &str| {
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            suffix.is_none_or(|suffix| suffix == group || suffix == format!("{version}.{group}"))
        };
        let served = self.served_resources().await?;
        let candidates = || served.resources.iter().filter(|(api_version, _)| is_in(api_version));
        if let Some((api_version, resource)) = candidates().find(|(_, resource)| is_called(resource)) {
            return Ok(kind(api_version, resource));
        }
        let hint = match served.broken.iter().find(|(api_version, _)| is_in(api_version)) {
            Some((api_version, error)) => format!("; {api_version} could not be asked: {error}"),
            None => text::nearest_hint(name, candidates().map(|(_, resource)| resource.name.as_str())),
        };
        Err(ApiError::NotServed(format!("the cluster has no kind called {word:?}{hint}")))
    }

    /// Without subresources. Empty if the version is not served.
    pub(super) async fn resources(&self, api_version: &str) -> Result<Vec<APIResource>, ApiError> {
        let mut resources = match self.send(Request::get(super::root(api_version))).await {
            Err(ApiError::NotServed(_)) => Vec::new(),
            reply => serde_json::from_slice::<APIResourceList>(&reply?)?.resources,
        };
        resources.retain(|resource| !resource.name.contains('/'));
        Ok(resources)
    }
}

fn kind(api_version: &str, resource: &APIResource) -> Arc<Kind> {
    let name = KindName { api_version: api_version.to_owned(), kind: resource.kind.clone() };
    Arc::new(Kind { name, plural: resource.name.clone(), namespaced: resource.namespaced })
}
