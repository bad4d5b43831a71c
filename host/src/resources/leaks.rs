//! Finds the ids in a rule's inventory that no object has. People delete on the strength of this, so any doubt is an error.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::places::places;
use crate::attempt::list_inventory;
use crate::capability::Effects;
use crate::catalog::LoadedRule;
use crate::cluster::Cluster;
use crate::object::Object;
use crate::rule::{Reserved, Rule};

pub struct Search<'a> {
    pub cluster: &'a Cluster,
    pub effects: Arc<dyn Effects>,
    pub reserved: Arc<Reserved>,
    pub loaded: &'a LoadedRule,
    /// All rules. Any with the same plugin may work on the same backend, so its objects are owners too.
    pub rules: &'a [&'a Rule],
}

/// How many have been listed so far.
pub enum Progress {
    Resources(usize),
    Objects(usize),
}

pub struct Findings {
    /// How many ids the inventory has.
    pub resources: usize,
    pub leaks: BTreeSet<String>,
}

impl Search<'_> {
    pub async fn run(&self, progress: &(impl Fn(Progress) + Sync)) -> Result<Findings, String> {
        let first = self.round(progress).await?;
        if first.leaks.is_empty() {
            return Ok(first);
        }
        // A cleanup that ends between the two lists of a round leaves an id with no object, and no resource either.
        let mut second = self.round(progress).await?;
        second.leaks.retain(|id| first.leaks.contains(id));
        Ok(second)
    }

    /// The inventory comes first, since an object exists before its resource does.
    async fn round(&self, progress: &(impl Fn(Progress) + Sync)) -> Result<Findings, String> {
        let count = |count| progress(Progress::Resources(count));
        let ids = list_inventory(self.loaded, self.effects.clone(), self.reserved.clone(), count).await;
        let mut leaks = ids.map_err(|why| format!("cannot list the inventory: {why}"))?;
        let (resources, mut objects) = (leaks.len(), 0);
        for rule in self.rules.iter().filter(|rule| rule.resource.is_some() && rule.plugin == self.loaded.rule.plugin) {
            for place in places(self.cluster, rule, None).await {
                let mut doubt = None;
                let see = |object: Object| {
                    objects += 1;
                    progress(Progress::Objects(objects));
                    doubt = doubt.take().or(strike_off(&mut leaks, rule, &object).err());
                };
                let kind = place.visit(self.cluster, rule, see).await;
                // With a misspelt kind, everything would look like a leak.
                kind.map_err(|error| format!("cannot list {}: {error}", place.kind))?
                    .ok_or_else(|| format!("cannot list {}: the cluster does not serve it", place.kind))?;
                doubt.map_or(Ok(()), Err)?;
            }
        }
        Ok(Findings { resources, leaks })
    }
}

/// Any object within the bounds counts, whether it matches or not, and whether it is deleting or not.
fn strike_off(ids: &mut BTreeSet<String>, rule: &Rule, object: &Object) -> Result<(), String> {
    if !rule.matches.iter().any(|entry| entry.is_around(object)) {
        return Ok(());
    }
    match rule.resource_id(object) {
        Ok(id) => _ = id.map(|id| ids.remove(&id)),
        Err(why) if rule.cares_for(object) || rule.finalizers_on(object).next().is_some() => {
            return Err(format!("{} {} may own any of them: {why}", object.kind(), object.identity()));
        }
        Err(_) => {}
    }
    Ok(())
}
