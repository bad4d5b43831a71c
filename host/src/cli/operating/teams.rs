//! The rules that are cluster objects. A team's are not in the ledger, so the commands read them from their status.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::installation::Installation;
use crate::catalog::served_kind;
use crate::cluster::{ApiError, Depth, Query};
use crate::object::Object;
use crate::rule::{Claim, Class, Controls, NamespaceRule, Rule, RuleKind, RuleObject, Standing, names, orphan_rules};

impl Installation {
    /// Adds the rules of one namespace, or of all.
    pub async fn with_teams(mut self, only: Option<&str>) -> Self {
        if !self.ledger.claims_rule_objects {
            return self;
        }
        let objects = self.rule_objects(&[RuleKind::NamespaceRule], only).await;
        let read = objects.iter().flatten().filter(|_| self.ledger.host_reads_cluster_rules());
        let rules: Vec<_> = read.filter_map(|object| self.rule_in_force(object, only.is_some())).collect();
        self.rules.extend(rules);
        Self { teams: Some(objects), ..self }
    }

    pub async fn with_teams_around(self, object: &Object) -> Self {
        match object.namespace() {
            Some(namespace) => self.with_teams(Some(namespace)).await,
            None => self,
        }
    }

    /// Adds the rules that a name from the command line may stand for.
    pub async fn with_teams_of(self, rule: &str) -> Self {
        match names::of_team(rule) {
            Some((namespace, _)) if names::is_dns_label(namespace) => self.with_teams(Some(namespace)).await,
            None if Class::is_label(rule) => self.with_teams(None).await,
            _ => self,
        }
    }

    /// A version that no host has read yet counts, since the next host will run it. That host may refuse it instead, so
    /// the kinds of the last good version count too.
    fn rule_in_force(&self, object: &RuleObject, with_conditions: bool) -> Option<Rule> {
        let unread =
            object.input.document().ok().filter(|_| object.status.observed_generation != object.input.generation);
        let unread = unread.and_then(|document| Some((NamespaceRule::read(document).ok()?, Standing::Working)));
        let versions =
            unread.into_iter().chain(object.in_force().map(|(written, in_force)| (written, in_force.standing)));
        let joined = |(written, standing)| Some(Rule { standing, ..self.join(object, written, with_conditions)? });
        versions.filter_map(joined).reduce(|mut unread, mut last_good| {
            last_good
                .matches
                .retain(|old| !unread.matches.iter().any(|new| new.is_for_kind(&old.api_version, &old.kind)));
            unread.matches.append(&mut last_good.matches);
            unread
        })
    }

    fn join(&self, object: &RuleObject, mut written: NamespaceRule, with_conditions: bool) -> Option<Rule> {
        written.spec.as_object_mut()?.remove("config");
        let mut selects_too_much = false;
        // A command for the whole cluster must not take as long as some team's CEL does. What holds an object does
        // not depend on it.
        if !with_conditions {
            written.spec.as_object_mut()?.remove("skipWhen");
            let entries = written.spec["match"].as_array_mut()?.iter_mut().filter_map(|entry| entry.as_object_mut());
            entries.for_each(|entry| selects_too_much |= entry.remove("when").is_some());
        }
        let class = self.classes.iter().find(|class| class.name == written.class())?;
        let (namespace, site) = (object.input.identity.namespace.as_deref()?, self.ledger.site(&self.instance));
        let rule = written.narrowed_to(class).join(namespace, class, &site).ok()?;
        let controls = Controls {
            halted: object.status.ready().is_some_and(|ready| ready.reason == "Halted"),
            withdrawn: object.input.is_leaving || !object.input.has_finalizer || selects_too_much,
            ..self.ledger.team_controls(&rule, 0)
        };
        Some(Rule { controls, ..rule })
    }

    /// Rules that hold nothing, and make a command list the kinds that teams' finalizers may be on.
    pub fn team_kinds(&self) -> Vec<Rule> {
        let bounds = self.ledger.class_claims.iter().filter(|_| self.teams.is_some()).cloned();
        let claims = bounds.map(|bounds| Claim {
            rule: "teams".to_owned(),
            finalizer: self.instance.default_finalizer("teams"),
            bounds,
        });
        orphan_rules(claims, &self.instance).unwrap_or_default()
    }

    /// What the host reads beside its directory, with only the NamespaceRules of the classes that are of interest.
    pub async fn objects_beside_the_directory(
        &self,
        is_of_interest: impl Fn(&str) -> bool,
    ) -> anyhow::Result<Vec<Arc<RuleObject>>> {
        let kinds = if self.ledger.host_reads_cluster_rules() { &RuleKind::ALL[..] } else { &[] };
        let mut objects = self.rule_objects(kinds, None).await.map_err(anyhow::Error::msg)?;
        objects.retain(|object| {
            !object.input.kind.is_namespaced()
                || object.in_force().is_some_and(|(rule, _)| is_of_interest(rule.class()))
        });
        Ok(objects)
    }

    /// This installation's. `only` narrows the NamespaceRules to one namespace.
    pub async fn rule_objects(&self, kinds: &[RuleKind], only: Option<&str>) -> Result<Vec<Arc<RuleObject>>, String> {
        let mut all = Vec::new();
        self.visit_rule_objects(kinds, only, |kind, object| {
            all.extend(RuleObject::new(kind, &object, &self.instance).map(Arc::new))
        })
        .await?;
        Ok(all)
    }

    pub async fn visit_rule_objects(
        &self,
        kinds: &[RuleKind],
        only: Option<&str>,
        mut see: impl FnMut(RuleKind, Object),
    ) -> Result<(), String> {
        let confined = self.ledger.site(&self.instance).namespaces;
        for &kind in kinds.iter().filter(|_| self.ledger.claims_rule_objects) {
            let mut list = async |namespace| {
                let each = |object| {
                    see(kind, object);
                    ControlFlow::<()>::Continue(())
                };
                match self.cluster.list(&served_kind(kind), &Query::new(namespace, Depth::Full), each).await {
                    Err(ApiError::NotServed(_)) => Ok(()),
                    listed => listed.map(drop),
                }
            };
            // All namespaces first, since the host may have had others before.
            let mut listed = list(only).await;
            if only.is_none()
                && kind.is_namespaced()
                && !confined.is_empty()
                && listed.as_ref().is_err_and(ApiError::is_forbidden)
            {
                listed = Ok(());
                for namespace in &confined {
                    listed = listed.and(list(Some(namespace)).await);
                }
            }
            listed.map_err(|error| format!("cannot list {}: {error}", kind.name()))?;
        }
        Ok(())
    }
}
