//! Keeps the uninstall hook from freeing objects that Helm is about to delete, which would skip their cleanup.

use std::collections::HashMap;
use std::sync::Arc;

use clap::Args;

use crate::cli::operating::entry::Reference;
use crate::cli::operating::installation::Installation;
use crate::cli::operating::listing::{self, Reach};
use crate::cluster::{ApiError, Cluster, Kind, KindName};
use crate::object::{Identity, Object};
use crate::rule::{Mode, Rule, names};
use crate::text;

const MOST_NAMED: usize = 50;
/// Owners can form a cycle.
const MOST_GENERATIONS: usize = 8;

#[derive(Args)]
#[group(id = "helm")]
pub struct Options {
    /// Refuse if an object that has a finalizer would be deleted with this Helm release
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "all", value_parser = release)]
    helm_release: Option<(String, String)>,

    /// The label app.kubernetes.io/name of Epilogue's own objects in that release, which do not count
    #[arg(long, value_name = "NAME", requires = "helm_release")]
    helm_own_name: Option<String>,
}

fn release(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once('/').filter(|(namespace, name)| names::is_dns_label(namespace) && !name.is_empty());
    parts.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())).ok_or("write NAMESPACE/NAME".to_owned())
}

/// Why no finalizer may come off. Empty if nothing speaks against it.
pub async fn objections(installation: &Installation, options: &Options) -> Vec<String> {
    let Some((namespace, name)) = &options.helm_release else { return Vec::new() };
    // In mode Release, a person has already said to do without the cleanup.
    let cleans = |rule: &&Rule| rule.adds_finalizer && rule.mode != Mode::Release;
    let (rules, mut protected) = (installation.loaded_rules().filter(cleans).collect::<Vec<_>>(), Vec::new());
    let note = |kind: &Arc<Kind>, object: Object| {
        if !object.is_deleting() && rules.iter().any(|rule| rule.holds(&object)) {
            protected.push((kind.clone(), object.outline()));
        }
    };
    let mut errors = listing::visit(&installation.cluster, &rules, None, Reach::Bounds, note).await.unlisted;
    let own_name = options.helm_own_name.as_deref();
    let mut release = Release { cluster: &installation.cluster, namespace, name, own_name, read: HashMap::new() };
    let mut doomed = Vec::new();
    for (kind, object) in protected {
        match release.takes_along(&kind, &object).await {
            Ok(false) => {}
            Ok(true) => doomed.push(Reference::to(&object).arguments()),
            Err(error) => {
                return vec![format!("cannot tell what Helm will delete, so no finalizer was taken off: {error}")];
            }
        }
    }
    errors
        .extend(doomed.iter().take(MOST_NAMED).map(|object| format!("{object} would be deleted without its cleanup")));
    if !doomed.is_empty() {
        errors.push(format!(
            "Helm deletes {} with release {namespace}/{name}, so no finalizer was taken off; delete them while the \
             host still runs, and then uninstall again",
            text::count(doomed.len(), "protected object")
        ));
    }
    errors
}

/// A kind, a namespace and a name.
type Address = (KindName, Option<String>, String);

struct Release<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    name: &'a str,
    own_name: Option<&'a str>,
    /// Owners, namespaces and CRDs.
    read: HashMap<Address, Result<Option<Object>, ApiError>>,
}

impl Release<'_> {
    /// Whether the release has the object, its namespace, its CRD or one of its owners.
    async fn takes_along(&mut self, kind: &Kind, object: &Object) -> Result<bool, ApiError> {
        if self.own_name.is_some()
            && object.label("app.kubernetes.io/name") == self.own_name
            && self.has_labelled(object)
        {
            return Ok(false);
        }
        let namespace = object.namespace().map(|name| ("v1", "Namespace", name.to_owned()));
        let definition = kind.name.api_version.split_once('/').map(|(group, _)| {
            ("apiextensions.k8s.io/v1", "CustomResourceDefinition", format!("{}.{group}", kind.plural))
        });
        for (api_version, kind, name) in namespace.into_iter().chain(definition) {
            match self.get(KindName { api_version: api_version.to_owned(), kind: kind.to_owned() }, None, &name).await {
                Ok(Some(container)) if self.deletes(&container) => return Ok(true),
                Err(error) if !error.is_forbidden() => return Err(error),
                _ => {}
            }
        }
        let mut generation = vec![object.clone()];
        for _ in 0..MOST_GENERATIONS {
            for child in std::mem::take(&mut generation) {
                if self.deletes(&child) {
                    return Ok(true);
                }
                for (api_version, kind, name) in
                    child.owners().filter(|(api_version, ..)| names::is_api_version(api_version))
                {
                    let kind = KindName { api_version: api_version.to_owned(), kind: kind.to_owned() };
                    match self.get(kind, child.namespace(), name).await {
                        Ok(owner) => generation.extend(owner),
                        // The host's rights seldom reach the owners. Charts pass this label down to their pods.
                        Err(error) if error.is_forbidden() && self.has_labelled(&child) => return Ok(true),
                        Err(error) if error.is_forbidden() || matches!(error, ApiError::NotServed(_)) => {}
                        Err(error) => return Err(error),
                    }
                }
            }
        }
        Ok(false)
    }

    fn deletes(&self, object: &Object) -> bool {
        object.annotation("meta.helm.sh/release-name") == Some(self.name)
            && object.annotation("meta.helm.sh/release-namespace") == Some(self.namespace)
            && object.annotation("helm.sh/resource-policy") != Some("keep")
    }

    fn has_labelled(&self, object: &Object) -> bool {
        object.label("app.kubernetes.io/instance") == Some(self.name)
            && object.namespace().is_none_or(|namespace| namespace == self.namespace || self.deletes(object))
    }

    async fn get(&mut self, kind: KindName, namespace: Option<&str>, name: &str) -> Result<Option<Object>, ApiError> {
        let key = (kind, namespace.map(str::to_owned), name.to_owned());
        if let Some(known) = self.read.get(&key) {
            return known.clone();
        }
        let read = async {
            let kind = self.cluster.kind(&key.0).await?;
            let identity = Identity {
                namespace: key.1.clone().filter(|_| kind.namespaced),
                name: key.2.clone(),
                uid: String::new(),
            };
            Ok(self.cluster.read(&kind, &identity).await?.map(|object| object.outline()))
        };
        let read = read.await;
        self.read.insert(key, read.clone());
        read
    }
}
