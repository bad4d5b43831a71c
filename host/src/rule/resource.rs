//! The outside thing that an object stands for, and which objects own it.

use std::time::Duration;

use serde_json::Value;

use super::cel::{ConfigTemplate, Scope, Template};
use super::spec::{self, OwnerScope};
use super::{Fit, Rule, units};
use crate::document::Problem;
use crate::object::Object;

#[derive(Debug, Clone)]
pub struct Resource {
    id: Template,
    pub scope: OwnerScope,
    /// As written. Only the plugin knows its fields.
    pub inventory: Option<Value>,
    pub scan_every: Option<Duration>,
}

impl Resource {
    /// The longest ARN.
    pub const MAX_ID_BYTES: usize = 2048;

    pub(super) fn build(resource: spec::Resource) -> Result<Self, Problem> {
        let id = Template::parse_on_object(resource.id.trim()).map_err(Problem::at("/id"))?;
        if id.literal().is_some_and(|text| text.is_empty() || text.contains("object.")) {
            return Err(Problem::new("/id", "needs a template, such as \"{{ object.metadata.name }}\""));
        }
        let scan_every = resource.scan_every.as_deref().map(units::long_duration).transpose();
        let scan_every = scan_every.map_err(Problem::at("/scanEvery"))?;
        if scan_every.is_some() && resource.inventory.is_none() {
            return Err(Problem::new("/scanEvery", "needs an `inventory` to scan"));
        }
        Ok(Self { id, scope: resource.scope, inventory: resource.inventory, scan_every })
    }

    pub(super) fn reads_only_metadata(&self) -> bool {
        self.id.reads_only_metadata()
    }

    pub fn id(&self, object: &Object) -> Result<String, String> {
        match self.id.expand_text(&Scope::new(object)).map_err(|why| format!("resource.id: {why}"))? {
            id if id.trim().is_empty() => Err("resource.id is empty".to_owned()),
            id if id.len() > Self::MAX_ID_BYTES => Err(format!("resource.id is over {} bytes", Self::MAX_ID_BYTES)),
            id => Ok(id),
        }
    }

    /// The namespace in which the object's fellow owners are, unless they may be in any. It is empty for none.
    pub fn namespace_of_owners<'a>(&self, object: &'a Object) -> Option<&'a str> {
        (self.scope == OwnerScope::Namespace).then(|| object.namespace().unwrap_or_default())
    }
}

impl Rule {
    /// `None` if the rule has no `resource`.
    pub fn resource_id(&self, object: &Object) -> Result<Option<String>, String> {
        self.resource.as_ref().map(|resource| resource.id(object)).transpose()
    }

    /// Whether the object has the finalizer, matches, or may match.
    pub fn cares_for(&self, object: &Object) -> bool {
        self.holds(object) || self.fit(object) > Fit::Unselected
    }

    /// The id that the object owns under this rule, if any.
    pub fn owned_id(&self, object: &Object) -> Option<String> {
        self.resource.as_ref().filter(|_| self.cares_for(object))?.id(object).ok()
    }

    /// Whether `other` is another owner of the target's id.
    pub fn is_fellow_owner(&self, target: &Object, id: &str, other: &Object) -> bool {
        let Some(resource) = &self.resource else { return false };
        other.uid() != target.uid()
            && resource.namespace_of_owners(other) == resource.namespace_of_owners(target)
            && self.owned_id(other).is_some_and(|theirs| theirs == id)
    }

    /// `None` if the rule has no `skipWhen`.
    pub fn skips(&self, object: &Object) -> Option<Result<bool, String>> {
        Some(self.skip_when.as_ref()?.decide(&Scope::new(object).paced(&self.pace)))
    }

    /// Refuses a template or an expression that names `resource`, unless the rule has one.
    pub fn check_names_no_resource(&self, template: &ConfigTemplate) -> Result<(), Problem> {
        match template.first_to_name("resource").filter(|_| self.resource.is_none()) {
            Some(pointer) => Err(Problem::new(pointer, "names `resource`, and the rule has no resource.id")),
            None => Ok(()),
        }
    }
}
