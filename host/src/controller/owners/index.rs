//! Live objects, by the id that they own.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::object::{Identity, Object};

/// The order of the fields puts the owners of one id side by side.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub rule: String,
    pub id: String,
    namespace: String,
    uid: String,
    name: String,
}

#[derive(Default)]
pub struct Index(pub BTreeSet<Arc<Entry>>);

/// The owners that are asked for.
pub struct Wanted<'a> {
    pub rule: &'a str,
    pub id: &'a str,
    /// `None` for any.
    pub namespace: Option<&'a str>,
}

impl Entry {
    pub fn new(rule: &str, id: String, object: &Object) -> Self {
        let Identity { namespace, name, uid } = object.identity();
        Self { rule: rule.to_owned(), id, namespace: namespace.unwrap_or_default(), uid, name }
    }
}

impl Index {
    /// One whose UID is not among `known`.
    pub fn find(&self, wanted: &Wanted<'_>, known: &BTreeSet<String>) -> Option<Identity> {
        let (rule, id, namespace) = (wanted.rule.into(), wanted.id.into(), wanted.namespace.unwrap_or_default().into());
        let first = Entry { rule, id, namespace, ..Entry::default() };
        let owners = self.0.range::<Entry, _>(&first..).take_while(|entry| {
            (&entry.rule, &entry.id) == (&first.rule, &first.id)
                && wanted.namespace.is_none_or(|namespace| namespace == entry.namespace)
        });
        let Entry { namespace, uid, name, .. } = &**owners.into_iter().find(|entry| !known.contains(&entry.uid))?;
        let namespace = Some(namespace.clone()).filter(|namespace| !namespace.is_empty());
        Some(Identity { namespace, name: name.clone(), uid: uid.clone() })
    }
}
