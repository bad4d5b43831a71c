//! Finds the objects that a stage selects.

use std::collections::BTreeSet;
use std::fmt;

use epilogue_sdk::kubernetes::{Api, Metadata, Propagation};
use epilogue_sdk::{CallError, Error, Result, Target, Value};

use crate::config::Selection;
use crate::owners;

pub struct Related<'a> {
    selection: &'a Selection,
    metadata: Metadata,
}

/// Everything that the stage selects now, each once, and never the target.
pub fn find<'a>(target: &Target, stage: &'a [Selection]) -> Result<Vec<Related<'a>>> {
    let (mut found, mut seen) = (Vec::new(), BTreeSet::from([target.uid.clone()]));
    for selection in stage {
        let objects = look_up(target, selection).map_err(|error| Error::from(error).context(&selection.kind))?;
        for metadata in objects.into_iter().filter(|metadata| seen.insert(metadata.uid.clone())) {
            let object = Related { selection, metadata };
            object.check_reach(target)?;
            found.push(object);
        }
    }
    if found.iter().any(Related::waits_for_dependents) {
        let blocked = owners::blocked_by(target)?;
        if let Some(owner) = found.iter().find(|one| one.waits_for_dependents() && blocked.contains(&one.metadata.uid))
        {
            return Err(Error::stalled(format!(
                "{owner} owns the target, so in a foreground deletion each would wait for the other"
            )));
        }
    }
    Ok(found)
}

fn look_up(target: &Target, selection: &Selection) -> Result<Vec<Metadata>, CallError> {
    let namespace = selection.namespace.as_ref().or(target.namespace.as_ref());
    let api = api(selection, namespace.filter(|_| !selection.all_namespaces));
    let list = match (&selection.selector, &selection.name) {
        (Some(selector), _) => api.list_metadata().labels(selector.query()),
        (None, Some(name)) if selection.all_namespaces => {
            let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
            api.list_metadata().fields(format!("metadata.name={escaped}"))
        }
        (None, name) => return Ok(api.get_metadata(name.as_deref().unwrap_or_default())?.into_iter().collect()),
    };
    list.map(|object| Ok(object?.metadata)).collect()
}

fn api(selection: &Selection, namespace: Option<&String>) -> Api {
    let api = Api::new(&selection.api_version, &selection.kind);
    let api = if selection.optional { api.optional() } else { api };
    match namespace {
        Some(namespace) => api.in_namespace(namespace),
        None => api,
    }
}

impl Related<'_> {
    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn delete(&self) -> Result<()> {
        let Metadata { namespace, name, uid, .. } = &self.metadata;
        api(self.selection, namespace.as_ref())
            .delete_with(name, uid, self.selection.propagation_policy)
            .map_err(|error| Error::from(error).context(format!("cannot delete {self}")))
    }

    pub fn with_finalizers(&self) -> String {
        match self.metadata.finalizers.as_slice() {
            [] => self.to_string(),
            finalizers => format!("{self} (held by {})", finalizers.join(", ")),
        }
    }

    /// A deletion that has begun keeps the policy that it began with, whoever chose it.
    fn waits_for_dependents(&self) -> bool {
        if self.is_deleting() {
            return self.metadata.finalizers.iter().any(|name| name == "foregroundDeletion");
        }
        matches!(self.selection.propagation_policy, Propagation::Foreground)
    }

    fn is_crd_of(&self, target: &Target) -> Result<bool> {
        let (selection, name) = (self.selection, &self.metadata.name);
        let group = target.api_version.split_once('/').map(|(group, _)| group);
        let is_crd =
            selection.kind == "CustomResourceDefinition" && selection.api_version.starts_with("apiextensions.k8s.io/");
        if !is_crd || name.split_once('.').map(|(_, group)| group) != group {
            return Ok(false);
        }
        // Only its spec tells the kind. It is read with the verb that found it, which the rule grants.
        let crds = api(selection, None);
        let crd = if selection.selector.is_some() || selection.all_namespaces {
            crds.list::<Value>().fields(format!("metadata.name={name}")).next().transpose()?
        } else {
            crds.get::<Value>(name)?
        };
        Ok(crd.is_some_and(|crd| crd["spec"]["names"]["kind"] == target.kind))
    }

    /// A kind's scope shows only in its objects, so these slips cannot be caught at load.
    fn check_reach(&self, target: &Target) -> Result<()> {
        let Selection { api_version, kind, namespace, all_namespaces, .. } = self.selection;
        let is_namespaced = self.metadata.namespace.is_some();
        let slip = if is_namespaced && namespace.is_none() && target.namespace.is_none() && !all_namespaces {
            "is in a namespace and the target is not, so give `namespace` or `allNamespaces: true`"
        } else if !is_namespaced && namespace.is_some() {
            "is cluster-scoped, so `namespace` does not narrow the selection; remove it"
        } else if api_version == "v1" && kind == "Namespace" && target.namespace.as_ref() == Some(&self.metadata.name) {
            "holds the target, so each would wait for the other"
        } else if self.is_crd_of(target)? {
            "defines the target's kind, so each would wait for the other"
        } else {
            return Ok(());
        };
        Err(Error::stalled(format!("{self} {slip}")))
    }
}

impl fmt::Display for Related<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.metadata.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.selection.kind, self.metadata.name),
            None => write!(f, "{} {}", self.selection.kind, self.metadata.name),
        }
    }
}
