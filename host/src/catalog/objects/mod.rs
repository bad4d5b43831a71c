//! The cluster's Rules, RuleClasses and NamespaceRules, as the watches have shown them.

mod watcher;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::RuleSources;
use crate::cluster::{Kind, KindName};
use crate::document::{Diagnostic, Parsed};
use crate::rule::{MOST_RULES, ObjectInput, RuleKind, RuleObject};

/// The host reads no more of one namespace's NamespaceRules, so that no team can take its memory.
const MOST_IN_A_NAMESPACE: usize = 2 * MOST_RULES;

/// A kind, in one namespace or in all.
type Coverage = (RuleKind, Option<String>);

#[derive(Clone, Default)]
pub struct RuleObjects(Arc<(Mutex<Store>, watch::Sender<()>)>);

#[derive(Default)]
struct Store {
    /// By namespace, which is empty for the administrators' objects, and then by source.
    objects: BTreeMap<String, BTreeMap<String, Arc<RuleObject>>>,
    listed: BTreeSet<Coverage>,
    troubles: BTreeMap<Coverage, String>,
    /// Grows whenever [`RuleObjects::shared`] changes.
    revision: u64,
    changed_namespaces: BTreeSet<String>,
}

/// The administrators' objects, at one moment.
#[derive(Clone, Default)]
pub struct SharedObjects {
    pub revision: u64,
    /// By source.
    pub inputs: BTreeMap<String, Arc<ObjectInput>>,
    /// The watches that are down.
    pub faults: Vec<Diagnostic>,
    /// The kinds that have never been listed, each as a source with the reason.
    pub unlisted: Vec<(String, String)>,
}

pub fn served_kind(kind: RuleKind) -> Kind {
    let name = KindName { api_version: RuleKind::API_VERSION.to_owned(), kind: kind.name().to_owned() };
    Kind { name, plural: kind.plural().to_owned(), namespaced: kind.is_namespaced() }
}

impl SharedObjects {
    /// Leaves out those that a document among the sources would replace if it were applied.
    pub(super) fn beside(sources: &RuleSources, objects: &[Arc<RuleObject>]) -> Self {
        let is_replaced = |object: &ObjectInput| {
            let mut documents = sources.values().flat_map(Parsed::documents);
            documents.any(|one| {
                one.value["kind"] == object.kind.name() && one.value["metadata"]["name"] == *object.identity.name
            })
        };
        let kept = objects
            .iter()
            .map(|object| &object.input)
            .filter(|object| !object.kind.is_namespaced() && !is_replaced(object));
        Self { inputs: kept.map(|object| (object.source(), object.clone())).collect(), ..Self::default() }
    }

    pub(super) fn documents(&self) -> RuleSources {
        self.inputs.iter().map(|(source, object)| (source.clone(), object.parsed())).collect()
    }
}

impl RuleObjects {
    /// Tells of every change, also of one to a status.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.1.subscribe()
    }

    pub fn revision(&self) -> u64 {
        self.0.0.lock().revision
    }

    pub fn shared(&self) -> SharedObjects {
        let store = self.0.0.lock();
        let objects = store.objects.get("").into_iter().flatten();
        let unlisted = store.troubles.iter().filter(|(coverage, _)| !store.listed.contains(coverage));
        SharedObjects {
            revision: store.revision,
            inputs: objects.map(|(source, object)| (source.clone(), object.input.clone())).collect(),
            faults: store.troubles.values().map(|why| Diagnostic::new("--cluster-rules", None, why)).collect(),
            unlisted: unlisted.map(|((kind, _), why)| (kind.all_sources(), why.clone())).collect(),
        }
    }

    pub fn all(&self) -> Vec<Arc<RuleObject>> {
        self.0.0.lock().objects.values().flat_map(BTreeMap::values).cloned().collect()
    }

    pub(super) fn in_namespace(&self, namespace: &str) -> Vec<Arc<RuleObject>> {
        self.0.0.lock().objects.get(namespace).into_iter().flat_map(BTreeMap::values).cloned().collect()
    }

    pub(super) fn take_changed_namespaces(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.0.0.lock().changed_namespaces)
    }

    fn change(&self, change: impl FnOnce(&mut Store)) {
        change(&mut self.0.0.lock());
        self.0.1.send_replace(());
    }
}

impl Store {
    fn put(&mut self, mut object: RuleObject) {
        let namespace = object.input.identity.namespace.clone().unwrap_or_default();
        let (objects, source) = (self.objects.entry(namespace.clone()).or_default(), object.input.source());
        // After a restart, those that were read before must not lose their place to the others.
        let room = MOST_IN_A_NAMESPACE * if object.input.has_finalizer { 2 } else { 1 };
        let same = match objects.get(&source) {
            None if !namespace.is_empty() && objects.len() >= room => return,
            known => known.map(|known| known.input.clone()).filter(|known| *known == object.input),
        };
        let is_news = same.map(|same| object.input = same).is_none();
        objects.insert(source, Arc::new(object));
        if is_news {
            self.note_change(namespace);
        }
    }

    fn remove(&mut self, namespace: &str, is_gone: impl Fn(&ObjectInput) -> bool) {
        let Some(objects) = self.objects.get_mut(namespace) else { return };
        let is_news = objects.extract_if(.., |_, object| is_gone(&object.input)).count() > 0;
        if objects.is_empty() {
            self.objects.remove(namespace);
        }
        if is_news {
            self.note_change(namespace.to_owned());
        }
    }

    fn set_trouble(&mut self, coverage: &Coverage, why: Option<String>) {
        let before = match why.clone() {
            Some(why) => self.troubles.insert(coverage.clone(), why),
            None => self.troubles.remove(coverage),
        };
        self.revision += u64::from(before != why);
    }

    fn note_change(&mut self, namespace: String) {
        if namespace.is_empty() {
            self.revision += 1;
        } else {
            self.changed_namespaces.insert(namespace);
        }
    }
}
