//! Sets a case up, and runs its attempts one at a time.

use std::sync::Arc;

use serde_json::{Value, json};

use super::cluster::{self, Key};
use super::format::{Again, Case, Exchanges, Given, Mapping};
use super::observed::Observed;
use super::script::Scripted;
use crate::attempt::Attempt;
use crate::catalog::{Catalog, Cleaner, LoadedRule};
use crate::document::Problem;
use crate::lifecycle::{Forecast, Owner};
use crate::object::Object;
use crate::outcome::{Cause, Checkpoint, Saved};
use crate::rule::{Fit, Mode, Reserved, Rule, Site};
use crate::text;

pub struct CaseRunner {
    pub effects: Arc<Scripted>,
    loaded: Arc<LoadedRule>,
    reserved: Arc<Reserved>,
    target: Key,
    cause: Cause,
    attempts: u32,
    retry_requested: bool,
    saved: Saved,
}

/// Whether the rule would clean up after this object.
pub fn takes_on(rule: &Rule, object: &Object) -> bool {
    rule.holds(object) || rule.fit(object) == Fit::Selected
}

/// The rule as it is when a cleanup has this cause.
pub fn rule_for(rule: &Rule, cause: Cause) -> Rule {
    Rule { mode: if cause == Cause::Retired { Mode::Retire } else { rule.mode }, ..rule.clone() }
}

/// The object as a cleanup with this cause would find it.
pub fn as_target(object: &Object, rule: &Rule, cause: Cause) -> Object {
    let mut finalizers: Vec<_> = object.finalizers().collect();
    if rule.finalizers_on(object).next().is_none() {
        finalizers.push(&rule.finalizer);
    }
    let deleted = match cause {
        Cause::Deleted if object.is_deleting() => object.json()["metadata"]["deletionTimestamp"].clone(),
        Cause::Deleted => cluster::now(),
        Cause::Retired => Value::Null,
    };
    let mut json = object.json().clone();
    json_patch::merge(&mut json, &json!({"metadata": {"finalizers": finalizers, "deletionTimestamp": deleted}}));
    Object::new(json)
}

impl CaseRunner {
    pub async fn new(case: &Case, catalog: &Catalog) -> Result<Self, Problem> {
        let effects = Arc::new(Scripted::new(&case.kinds));
        let target = effects.objects.lock().add(&case.object, "default").map_err(Problem::at("/object"))?;
        let object = Object::new(effects.objects.lock().get(&target).cloned().unwrap_or_default());
        let loaded = with_spec(choose(case, catalog, &object)?, &case.spec).await?;
        if !takes_on(&loaded.rule, &object) {
            let why = match loaded.rule.fit(&object) {
                Fit::Unknown(why) => format!("its `when` failed: {why}"),
                Fit::Outside => "it is of another kind or in another namespace".to_owned(),
                _ => "its labelSelector or `when` says no".to_owned(),
            };
            return Err(Problem::new("/object", format!("rule {} does not match it: {why}", loaded.rule.name)));
        }
        let cause = case.cause.into();
        let held = as_target(&object, &loaded.rule, cause).json().as_object().cloned().unwrap_or_default();
        effects.objects.lock().remove(&target);
        effects.objects.lock().add(&held, "default").map_err(Problem::at("/object"))?;

        let mut reserved = catalog.reserved.as_ref().clone();
        reserved.add(&loaded.rule);
        let checkpoint = case.checkpoint.clone().map(|value| Checkpoint { value, restored: true });
        let runner = Self {
            effects,
            loaded,
            reserved: Arc::new(reserved),
            target,
            cause,
            attempts: 0,
            retry_requested: false,
            saved: Saved { checkpoint, memo: None },
        };
        runner.add(&case.cluster, "/cluster")?;
        runner.script(&Exchanges { http: &case.http, sql: &case.sql, tcp: &case.tcp }, "")?;
        Ok(runner)
    }

    /// As after a crash between the plugin's done and the removal of the finalizer.
    pub fn start_over(&mut self, Again { http, sql, tcp, .. }: &Again) -> Result<(), Problem> {
        (self.attempts, self.saved) = (0, Saved::default());
        *self.effects.api_error.lock() = None;
        self.effects.replies.lock().forget_deleted()?;
        self.script(&Exchanges { http, sql, tcp }, "/again").map_err(|problem| problem.under("/again"))
    }

    /// A case runs the plugin in every mode, so one that passes may say more than is true.
    pub fn idle_mode(&self) -> Option<Problem> {
        let mode = self.loaded.rule.mode;
        matches!(mode, Mode::Paused | Mode::Release)
            .then(|| Problem::new("", format!("the rule has mode {mode:?}, in which the host runs no cleanup")))
    }

    /// `pointer` is where the case has `given`.
    pub fn apply(&mut self, given: &Given, pointer: &str) -> Result<(), Problem> {
        self.add(&given.add, "/add")?;
        self.script(&Exchanges { http: &given.http, sql: &given.sql, tcp: &given.tcp }, pointer)?;
        let named =
            given.patch.keys().map(|name| ("/patch", name)).chain(given.remove.iter().map(|name| ("/remove", name)));
        for (pointer, name) in named {
            let objects = self.effects.objects.lock();
            if objects.find(name).is_empty() && !objects.has_terminated(name) {
                return Err(Problem::new(
                    pointer,
                    format!("there is no {name} by now; write KIND/NAME, as in Pod/web"),
                ));
            }
        }
        *self.effects.api_error.lock() = given.api_error;
        self.retry_requested = given.retry;
        self.saved.checkpoint.iter_mut().for_each(|checkpoint| checkpoint.restored |= given.restart);
        self.saved.memo.take_if(|_| given.restart);
        self.act_as_controllers(given)
    }

    /// Makes those changes to existing objects that other controllers would make in any run.
    pub fn act_as_controllers(&self, given: &Given) -> Result<(), Problem> {
        let mut objects = self.effects.objects.lock();
        for (name, patch) in &given.patch {
            for key in objects.find(name) {
                objects.merge(&key, patch).map_err(Problem::at("/patch"))?;
            }
        }
        for name in &given.remove {
            objects.find(name).iter().for_each(|key| objects.remove(key));
        }
        objects.finish_deletions();
        Ok(())
    }

    pub async fn attempt(&mut self) -> Result<Observed, Problem> {
        let object = self.effects.objects.lock().get(&self.target).cloned();
        let object = object.ok_or_else(|| Problem::new("", "the target is gone, so there would be no attempt"))?;
        let object = Object::new(object);
        if let Some(diverted) = Observed::diverted(&self.forecast(&object), &self.loaded.rule) {
            return Ok(diverted);
        }
        self.attempts += 1;
        let attempt = Attempt {
            live_read: None,
            rule: &self.loaded,
            object: Arc::new(object),
            cause: self.cause,
            number: self.attempts,
            retry_requested: std::mem::take(&mut self.retry_requested),
            saved: std::mem::take(&mut self.saved),
        };
        let (outcome, saved) = attempt.run(self.effects.clone(), self.reserved.clone()).await;
        self.saved = saved;
        self.effects.objects.lock().finish_deletions();
        Ok(Observed { entries: self.effects.journal.take(), outcome, let_go: None })
    }

    fn forecast(&self, target: &Object) -> Forecast {
        let (rule, objects) = (&rule_for(&self.loaded.rule, self.cause), self.effects.objects.lock());
        let forecast = Forecast::new(target, rule);
        let Some(id) = &forecast.resource_id else { return forecast };
        let others = objects.all().filter(|other| rule.is_fellow_owner(target, id, other));
        let owners = others.map(|other| Owner::new(&other, rule)).collect();
        forecast.among(target.uid(), owners)
    }

    fn add(&self, objects: &[Mapping], pointer: &str) -> Result<(), Problem> {
        let namespace = Some(self.target.namespace.as_str()).filter(|name| !name.is_empty()).unwrap_or("default");
        for (index, object) in objects.iter().enumerate() {
            let added = self.effects.objects.lock().add(object, namespace);
            added.map_err(Problem::at(format!("{pointer}/{index}")))?;
        }
        Ok(())
    }

    fn script(&self, exchanges: &Exchanges<'_>, pointer: &str) -> Result<(), Problem> {
        self.effects.replies.lock().put(exchanges, pointer)
    }
}

fn choose<'a>(case: &Case, catalog: &'a Catalog, object: &Object) -> Result<&'a Arc<LoadedRule>, Problem> {
    let names = catalog.rules.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    if let Some(name) = &case.rule {
        let unknown = || Problem::new("/rule", format!("there is no rule {}; the rules are {names}", text::line(name)));
        return catalog.rules.get(name).ok_or_else(unknown);
    }
    let mut fitting =
        catalog.rules.values().filter(|loaded| catalog.rules.len() == 1 || takes_on(&loaded.rule, object));
    match (fitting.next(), fitting.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(Problem::new("/object", format!("no rule matches it; the rules are {names}"))),
        _ => Err(Problem::new("/object", format!("several rules match it; name one of {names} under `rule`"))),
    }
}

pub(super) async fn with_spec(loaded: &Arc<LoadedRule>, changes: &Mapping) -> Result<Arc<LoadedRule>, Problem> {
    let (false, Ok(cleaner)) = (changes.is_empty(), &loaded.cleaner) else { return Ok(loaded.clone()) };
    if changes.contains_key("plugin") {
        return Err(Problem::new("/spec/plugin", "a case cannot change the plugin; write another rule"));
    }
    let mut spec = loaded.rule.source.as_object().cloned().unwrap_or_default();
    spec.extend(changes.clone());
    let rule = Rule::from_spec(&loaded.rule.name, &spec.into(), &Site::default())?;
    let cleaner = Cleaner::new(&rule, cleaner.plugin.clone()).await.map_err(|mut problems| problems.remove(0))?;
    Ok(LoadedRule::new(rule, Ok(cleaner)))
}
