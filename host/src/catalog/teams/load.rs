//! Loads one namespace's rules under the classes as they are now.
//!
//! A last good version is only ever the team's half of a rule. It is joined to its class anew when that changes,
//! so a team cannot keep a grant by breaking its own rule.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::json;

use super::{Member, Shares, Team};
use crate::catalog::binding::{LOADING, bind};
use crate::catalog::{Classes, LoadReport, LoadedClass, LoadedRule};
use crate::document::{Document, Origin, Problem, faults};
use crate::rule::{Mode, NamespaceRule, Rule, RuleObject, Standing};
use crate::text;

pub struct Written {
    pub name: String,
    pub origin: Origin,
    pub document: Result<Document, Problem>,
    pub object: Option<Arc<RuleObject>>,
}

impl Written {
    pub fn of(object: &Arc<RuleObject>) -> Self {
        let input = &object.input;
        let (name, origin) = (input.identity.name.clone(), Origin::named(input.source()));
        Self { name, origin, document: input.document(), object: Some(object.clone()) }
    }
}

/// The version that ran before, under this host or an earlier one.
#[derive(Clone)]
struct Earlier {
    written: NamespaceRule,
    standing: Standing,
    loaded: Option<Arc<LoadedRule>>,
}

impl Earlier {
    fn has_mode(&self, mode: Mode) -> bool {
        self.written.spec.get("mode").map_or(mode == Mode::Active, |written| *written == json!(mode))
    }
}

struct Load<'a> {
    namespace: &'a str,
    classes: &'a Classes,
    shares: &'a Shares,
    /// By class, how many rules have been given a place.
    places: HashMap<String, usize>,
}

pub async fn load(
    namespace: &str,
    written: Vec<Written>,
    classes: &Arc<Classes>,
    previous: Option<&Team>,
    shares: Shares,
) -> Team {
    let with_its_past = |written: Written| {
        let name = format!("{namespace}/{}", written.name);
        let uid = written.object.as_ref().map(|object| &object.input.identity.uid);
        let member = previous.and_then(|team| team.members.get(&name));
        let member = member.filter(|member| member.object.as_ref().map(|object| &object.identity.uid) == uid);
        (name, earlier(&written, member), member, written)
    };
    let mut all: Vec<_> = written.into_iter().map(with_its_past).collect();
    // A new rule never takes the place of one that runs.
    all.sort_by_key(|(_, earlier, _, written)| {
        (earlier.is_none(), written.object.as_ref().map(|object| object.input.created_at))
    });

    let has_same_classes = previous.is_some_and(|team| Arc::ptr_eq(&team.classes, classes));
    let (mut load, mut members) =
        (Load { namespace, classes, shares: &shares, places: HashMap::new() }, BTreeMap::new());
    for (name, earlier, member, written) in all {
        let object = written.object.as_ref().map(|object| object.input.clone());
        let generation = |member: &Member| member.object.as_ref().map(|object| object.generation);
        let mut next = Member { object, ..Member::default() };
        let unchanged = member
            .filter(|member| has_same_classes && member.faults.is_empty() && generation(member) == generation(&next));
        match unchanged.zip(earlier.as_ref()) {
            Some((member, earlier)) if load.take_place(earlier.written.class()).is_ok() => {
                (next.loaded, next.is_deferred) = (member.loaded.clone(), member.is_deferred)
            }
            _ => load.member(&mut next, written, earlier).await,
        }
        members.insert(name, next);
    }
    Team { classes: classes.clone(), members, shares }
}

fn earlier(written: &Written, member: Option<&Member>) -> Option<Earlier> {
    let Some(member) = member else {
        let (written, in_force) = written.object.as_ref()?.in_force()?;
        return Some(Earlier { written, standing: in_force.standing, loaded: None });
    };
    let loaded = member.loaded.clone()?;
    let (name, spec) = (written.name.clone(), loaded.rule.team.as_ref()?.spec.clone());
    let written = NamespaceRule { name, spec, origin: written.origin.clone() };
    Some(Earlier { written, standing: loaded.rule.standing, loaded: Some(loaded) })
}

impl<'a> Load<'a> {
    async fn member(&mut self, member: &mut Member, written: Written, earlier: Option<Earlier>) {
        let read = written.document.map_err(|problem| vec![problem]).and_then(NamespaceRule::read);
        let (mut report, mut placed) = (LoadReport::default(), None);
        let joined = read.and_then(|read| {
            let class =
                self.admit(read.class(), earlier.as_ref()).map_err(|why| vec![Problem::new("/spec/class", why)])?;
            placed = Some(&class.class.name);
            Ok((self.join(&read, class).map_err(|problem| vec![problem])?, class))
        });
        let mut loaded = match joined {
            Ok((rule, class)) => {
                let previous = self.carry_over(earlier.clone(), None).await;
                Some(bind(rule, previous.as_ref(), class.plugin.clone(), &mut report).await)
            }
            Err(problems) => {
                report.faults = faults(problems, &written.origin);
                None
            }
        };
        // An edit that its plugin has yet to judge must not replace the last good version either.
        if !report.faults.is_empty() || !report.deferred.is_empty() {
            // The edit may well be good, and its new mode must then not meet the old `skipWhen` or `match`.
            let may_run = |mode| !report.faults.is_empty() || earlier.as_ref().is_some_and(|old| old.has_mode(mode));
            let mode =
                member.object.as_ref().map(|object| if may_run(object.mode) { object.mode } else { Mode::Paused });
            let last_good = self.carry_over(earlier, mode).await;
            loaded = last_good.filter(|last_good| loaded.is_none() || last_good.rule.standing.has_worked()).or(loaded);
        }
        // A last good version under another class needs a place there.
        let has_a_place = |loaded: &Arc<LoadedRule>| {
            loaded
                .rule
                .team
                .as_ref()
                .is_some_and(|team| placed == Some(&team.class.name) || self.take_place(&team.class.name).is_ok())
        };
        member.loaded = loaded.filter(has_a_place);
        if let Some(new) = member.loaded.as_mut().and_then(Arc::get_mut) {
            (new.cpu_share, new.reply_share) = (self.shares.cpu.clone(), self.shares.replies.clone());
        }
        (member.faults, member.is_deferred) = (report.faults, !report.deferred.is_empty());
    }

    fn admit(&mut self, name: &str, earlier: Option<&Earlier>) -> Result<&'a LoadedClass, String> {
        let is_closed = self.classes.by_name.get(name).is_some_and(|class| class.is_closed);
        if is_closed && earlier.is_none_or(|earlier| earlier.written.class() != name) {
            return Err(format!("class {name} is being deleted, and takes no new rules"));
        }
        self.take_place(name)
    }

    fn take_place(&mut self, name: &str) -> Result<&'a LoadedClass, String> {
        let classes = self.classes;
        let class = classes.by_name.get(name).ok_or_else(|| {
            if classes.refused.contains(name) {
                return format!("class {name} does not load");
            }
            let usable = classes.all().filter(|class| class.admits(self.namespace));
            format!(
                "there is no RuleClass {name:?}{}",
                text::nearest_hint(name, usable.map(|class| class.name.as_str()))
            )
        })?;
        let taken = self.places.entry(name.to_owned()).or_default();
        if *taken >= class.class.max_rules {
            return Err(format!("class {name} allows {} in a namespace", text::count(class.class.max_rules, "rule")));
        }
        *taken += 1;
        Ok(class)
    }

    fn join(&self, written: &NamespaceRule, class: &LoadedClass) -> Result<Rule, Problem> {
        // Parsing CEL can take a while, and must not keep a thread from other work.
        let mut rule = tokio::task::block_in_place(|| written.join(self.namespace, &class.class, &self.classes.site))?;
        if self.classes.taken.contains(&rule.finalizer) {
            return Err(Problem::new("/metadata/name", format!("an administrator's rule uses {}", rule.finalizer)));
        }
        rule.pace = self.shares.pace.clone();
        Ok(rule)
    }

    /// The earlier version, as far as its class still allows it. `mode` is that of an edit which does not load.
    async fn carry_over(&self, earlier: Option<Earlier>, mode: Option<Mode>) -> Option<Arc<LoadedRule>> {
        let Earlier { mut written, standing, loaded } = earlier?;
        let class = self.classes.by_name.get(written.class())?;
        // Someone who changes the mode may be stopping a cleanup. A retirement must not start with the old config.
        let mode =
            mode.map(|mode| if mode == Mode::Retire && written.spec["mode"] != "Retire" { Mode::Paused } else { mode });
        let stands = |loaded: &Arc<LoadedRule>| {
            loaded.rule.team.as_ref().is_some_and(|team| Arc::ptr_eq(&team.class, &class.class))
                && (class.fault.is_none() || loaded.cleaner.is_err())
                && !self.classes.taken.contains(&loaded.rule.finalizer)
                && mode.is_none_or(|mode| mode == loaded.rule.mode)
        };
        let (rule, previous) = match loaded.filter(stands) {
            // It is bound again, since its plugin may have arrived or changed.
            Some(loaded) => (loaded.rule.clone(), loaded),
            None if standing.has_worked() => {
                mode.into_iter().for_each(|mode| written.spec["mode"] = json!(mode));
                let rule = self.join(&written.narrowed_to(&class.class), class).ok()?;
                let waiting = Rule { standing: Standing::Replacing, ..rule.clone() };
                (rule, LoadedRule::new(waiting, Err(LOADING.to_owned())))
            }
            None => return None,
        };
        Some(bind(rule, Some(&previous), class.plugin.clone(), &mut LoadReport::default()).await)
    }
}
