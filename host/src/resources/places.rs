//! The lists that between them show a rule's objects.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::cluster::{ApiError, Cluster, Kind, KindName, Query};
use crate::lifecycle::{Forecast, Owner};
use crate::object::Object;
use crate::rule::Rule;

/// One kind, in one namespace or in all.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub kind: KindName,
    pub namespace: Option<String>,
}

impl Place {
    pub fn new(kind: &Kind, namespace: Option<&str>) -> Self {
        Self { kind: kind.name.clone(), namespace: namespace.filter(|_| kind.namespaced).map(str::to_owned) }
    }

    /// Shows each object there from a live list. `None` if the kind does not exist.
    pub async fn visit(
        &self,
        cluster: &Cluster,
        rule: &Rule,
        mut see: impl FnMut(Object),
    ) -> Result<Option<Arc<Kind>>, ApiError> {
        let kind = match cluster.kind(&self.kind).await {
            // A host that may not read CRDs could otherwise never clean up for the rule's other kinds.
            Err(error @ ApiError::NotServed(_)) => match cluster.kind_in_any_version(&self.kind).await {
                Ok(None) | Err(ApiError::MayBeAbsent) => return Ok(None),
                // In another version, the id's field may be elsewhere.
                other => return other.and(Err(error)),
            },
            found => found?,
        };
        let entries = rule.matches.iter().filter(|entry| entry.is_for_kind(&self.kind.api_version, &self.kind.kind));
        let extent = entries.map(|entry| rule.extent_to_watch(entry)).max().unwrap_or_default();
        let each = |object| {
            see(object);
            ControlFlow::<()>::Continue(())
        };
        cluster.list(&kind, &Query::to_extent(self.namespace.as_deref(), extent), each).await?;
        Ok(Some(kind))
    }
}

/// With a namespace, only the places that have objects in it. The empty one stands for cluster-scoped kinds.
pub async fn places(cluster: &Cluster, rule: &Rule, only: Option<&str>) -> BTreeSet<Place> {
    let mut places = BTreeSet::new();
    for entry in &rule.matches {
        let (name, bounds) = (KindName::matched_by(entry), entry.bounds());
        // In doubt it is listed, and the list says what is wrong.
        let namespaced = cluster.kind(&name).await.ok().map(|kind| kind.namespaced);
        let namespaces = match (only, namespaced) {
            (Some(""), Some(true)) => Vec::new(),
            (None, Some(false)) | (Some(""), _) => vec![None],
            (Some(_), Some(false)) => Vec::new(),
            (Some(_), _) => Vec::from_iter(entry.covers(&entry.api_version, &entry.kind, only).then_some(only)),
            (None, _) => bounds.namespaces_to_list(),
        };
        places
            .extend(namespaces.into_iter().map(|one| Place { kind: name.clone(), namespace: one.map(str::to_owned) }));
    }
    let everywhere: Vec<_> =
        places.iter().filter(|place| place.namespace.is_none()).map(|place| place.kind.clone()).collect();
    places.retain(|place| place.namespace.is_none() || !everywhere.contains(&place.kind));
    places
}

pub async fn places_of_owners(cluster: &Cluster, rule: &Rule, target: &Object) -> BTreeSet<Place> {
    places(cluster, rule, rule.resource.as_ref().and_then(|resource| resource.namespace_of_owners(target))).await
}

/// With the other owners, from live lists.
pub async fn forecast(cluster: &Cluster, rule: &Rule, target: &Object) -> Result<Forecast, String> {
    let (forecast, mut owners) = (Forecast::new(target, rule), Vec::new());
    let Some(id) = &forecast.resource_id else { return Ok(forecast) };
    for place in places_of_owners(cluster, rule, target).await {
        let see =
            |other: Object| owners.extend(rule.is_fellow_owner(target, id, &other).then(|| Owner::new(&other, rule)));
        let listed = place.visit(cluster, rule, see).await;
        listed.map_err(|error| format!("cannot list {} to find the resource's other owners: {error}", place.kind))?;
    }
    Ok(forecast.among(target.uid(), owners))
}
