//! What discovery would say, where there is no API server to ask.

use std::collections::BTreeSet;

use super::built_in;
use crate::cases::format::{KindEntry, Subresource};
use crate::cluster::{Kind, KindName};
use crate::object::api_group;
use crate::rule::{is_built_in_cluster_scoped, usual_plural};

#[derive(Default)]
pub struct Kinds {
    entries: Vec<KindEntry>,
    used: BTreeSet<usize>,
    /// Those of the case's own objects, which its cluster evidently serves.
    written: BTreeSet<KindName>,
}

/// How the API server treats the objects of a kind.
pub struct Traits {
    pub is_built_in: bool,
    pub has_status: bool,
    pub has_scale: bool,
    pub has_generation: bool,
    /// Neither Kubernetes nor the case says which subresources it has.
    pub is_guess: bool,
    pub is_validated: bool,
    pub selectable_fields: Vec<String>,
}

impl Kinds {
    pub fn new(entries: &[KindEntry]) -> Self {
        Self { entries: entries.to_vec(), ..Self::default() }
    }

    /// `None` if the kind is not served.
    pub fn lookup(&mut self, name: &KindName) -> Option<Kind> {
        let index = self.entries.iter().position(|entry| is_for(entry, name));
        self.used.extend(index);
        let entry = index.map(|index| &self.entries[index]);
        let is_served = match entry {
            Some(entry) => entry.served != Some(false),
            None => self.written.contains(name) || !built_in::is_missing(name),
        };
        is_served.then(|| Kind {
            name: name.clone(),
            plural: entry.and_then(|entry| entry.plural.clone()).unwrap_or_else(|| usual_plural(&name.kind)),
            namespaced: entry.and_then(|entry| entry.namespaced).unwrap_or_else(|| is_usually_namespaced(name)),
        })
    }

    /// As [`Self::lookup`], for an object that the case has.
    pub fn of_object(&mut self, name: &KindName) -> Option<Kind> {
        self.written.insert(name.clone());
        self.lookup(name)
    }

    pub fn is_listed(&self, name: &KindName) -> bool {
        self.entries.iter().any(|entry| is_for(entry, name))
    }

    /// Another API version in which a kind that is not served can be had.
    pub fn other_version(&mut self, name: &KindName) -> Option<String> {
        let listed = self.entries.iter().map(|entry| (entry.api_version.as_str(), entry.kind.as_str()));
        let written = self.written.iter().map(|other| (other.api_version.as_str(), other.kind.as_str()));
        let built_in = built_in::in_group_of(name).map(|known| (known.api_version, known.kind));
        let others: Vec<_> = (listed.chain(written).chain(built_in))
            .filter(|(api_version, kind)| (api_group(api_version), *kind) == (api_group(&name.api_version), &name.kind))
            .map(|(api_version, kind)| KindName { api_version: api_version.to_owned(), kind: kind.to_owned() })
            .collect();
        others.into_iter().find(|other| self.lookup(other).is_some()).map(|other| other.api_version)
    }

    pub fn traits(&self, name: &KindName) -> Traits {
        let (entry, known) = (self.entries.iter().find(|entry| is_for(entry, name)), built_in::find(name));
        let subresources = entry.and_then(|entry| entry.subresources.as_ref());
        let has = |subresource| subresources.map(|all| all.contains(&subresource));
        Traits {
            is_built_in: built_in::in_group_of(name).next().is_some(),
            has_status: has(Subresource::Status).unwrap_or(known.is_none_or(|known| known.has_status)),
            has_scale: has(Subresource::Scale).unwrap_or(known.is_none_or(|known| known.has_scale)),
            has_generation: known.is_none_or(|known| known.has_generation),
            is_guess: known.is_none() && subresources.is_none(),
            is_validated: entry.is_none_or(|entry| entry.validate != Some(false)),
            selectable_fields: entry.map(|entry| entry.selectable_fields.clone()).unwrap_or_default(),
        }
    }

    /// The entries that neither an object nor a call has needed, each with its index.
    pub fn unused(&self) -> impl Iterator<Item = (usize, &KindEntry)> {
        self.entries.iter().enumerate().filter(|(index, _)| !self.used.contains(index))
    }
}

fn is_for(entry: &KindEntry, name: &KindName) -> bool {
    (&entry.api_version, &entry.kind) == (&name.api_version, &name.kind)
}

fn is_usually_namespaced(name: &KindName) -> bool {
    built_in::find(name).map_or(!is_built_in_cluster_scoped(&name.api_version, &name.kind), |known| known.namespaced)
}

/// What a case has to say about a kind for [`Kinds::lookup`] to agree with the cluster, if anything.
pub fn correction(name: &KindName, actual: Option<&Kind>) -> Option<KindEntry> {
    let entry = KindEntry {
        api_version: name.api_version.clone(),
        kind: name.kind.clone(),
        plural: actual.map(|kind| kind.plural.clone()).filter(|plural| *plural != usual_plural(&name.kind)),
        namespaced: actual.map(|kind| kind.namespaced).filter(|namespaced| *namespaced != is_usually_namespaced(name)),
        served: (actual.is_some() == built_in::is_missing(name)).then_some(actual.is_some()),
        subresources: None,
        validate: None,
        selectable_fields: Vec::new(),
    };
    (entry.plural.is_some() || entry.namespaced.is_some() || entry.served.is_some()).then_some(entry)
}
