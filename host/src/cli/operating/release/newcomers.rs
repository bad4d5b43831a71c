//! Finds the rules that have come or grown since a sweep began. Their finalizers look like orphans to it.

use anyhow::{Error, Result};

use crate::cli::operating::installation::Installation;
use crate::cluster::FinalizerPatch;
use crate::rule::{Match, Rule, names};

pub struct Newcomers(Vec<Rule>);

impl Newcomers {
    /// Call it after the objects were listed, so that it knows every rule that can have given one its finalizer.
    pub async fn since(earlier: &Installation, namespace: Option<&str>) -> Result<Self> {
        let mut now = Installation::at(earlier.cluster.clone(), &earlier.instance).await?;
        if let Some(Ok(_)) = earlier.teams {
            now = now.with_teams(namespace).await;
            now.teams.clone().transpose().map_err(Error::msg)?;
        }
        let is_known = |rule: &Rule| {
            earlier.loaded_rules().any(|known| {
                known.name == rule.name
                    && known.finalizers().eq(rule.finalizers())
                    && known.matches.iter().map(Match::bounds).eq(rule.matches.iter().map(Match::bounds))
            })
        };
        Ok(Self(now.loaded_rules().filter(|rule| !is_known(rule)).cloned().collect()))
    }

    /// The name of the one whose finalizer the patch may take off.
    pub fn robbed_by(&self, patch: &FinalizerPatch) -> Option<&str> {
        let namespace = patch.target.namespace.as_deref();
        let reaches = |rule: &&Rule| names::of_team(&rule.name).is_none_or(|(own, _)| Some(own) == namespace);
        let robbed = self.0.iter().filter(reaches).find(|rule| rule.finalizers().any(|name| patch.changes(name)));
        robbed.map(|rule| rule.name.as_str())
    }
}
