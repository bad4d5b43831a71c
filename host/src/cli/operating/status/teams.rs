//! The classes and the teams, in a size that no team can change.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::problems;
use crate::cli::operating::entry::Held;
use crate::cli::operating::installation::Installation;
use crate::cli::output::table;
use crate::rule::{RuleKind, RuleObject, names};
use crate::text;

const MOST_TEAMS: usize = 10;
const MOST_ROWS: usize = 20;
pub const MOST_ROWS_OF_A_TEAM: usize = 3;
/// The host is allowed this long to read a new rule.
const YOUTH: SignedDuration = SignedDuration::from_secs(10);

#[derive(Serialize)]
pub struct Report {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    classes: Vec<ClassHealth>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    teams: Vec<TeamHealth>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ClassHealth {
    name: String,
    plugin: String,
    plugin_digest: Option<String>,
    /// `ok`, `paused`, `broken` or `troubled`.
    health: &'static str,
    rules: usize,
    objects: usize,
    held: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct TeamHealth {
    namespace: String,
    rules: usize,
    not_ready: usize,
    held: usize,
    /// Those of the held objects that need a person.
    stuck: usize,
    orphans: usize,
    /// The first rule that is not ready, and why.
    example: Option<String>,
}

fn objects(installation: &Installation) -> impl Iterator<Item = &RuleObject> {
    installation.teams.iter().flatten().flatten().map(|object| &**object).filter(|object| object.input.is_ours)
}

/// By rule, why a NamespaceRule is not ready.
pub fn problems(installation: &Installation) -> BTreeMap<String, String> {
    let problem = |object: &RuleObject| {
        let is_young = object.input.created_at.is_some_and(|time| Timestamp::now().duration_since(time) < YOUTH);
        let why = match object.status.ready() {
            Some(ready) if ready.status == "True" => return None,
            Some(ready) if ready.status == "False" => ready.message.as_str(),
            _ if is_young => return None,
            _ => "no host has read it",
        };
        Some((object.input.identity.to_string(), why.to_owned()))
    };
    objects(installation).filter_map(problem).collect()
}

/// The rule objects that have our finalizer, and that the host no longer reads.
pub async fn unread(installation: &Installation) -> Option<String> {
    let (reads, confined) =
        (installation.ledger.host_reads_cluster_rules(), installation.ledger.site(&installation.instance).namespaces);
    let kinds = if reads { &[][..] } else { &[RuleKind::Rule, RuleKind::RuleClass] };
    let shared = installation.rule_objects(kinds, None).await.unwrap_or_default();
    let is_read = |namespace: &String| reads && (confined.is_empty() || confined.contains(namespace));
    let mut unread = (objects(installation).chain(shared.iter().map(|object| &**object)).map(|object| &object.input))
        .filter(|object| object.has_finalizer && !object.identity.namespace.as_ref().is_some_and(is_read));
    let (example, others) = (unread.next()?.source(), unread.count());
    Some(format!(
        "{}, such as {example}, cannot be deleted, because the host's --cluster-rules or --namespace leaves them out; \
         `epilogue release KIND/NAME` frees one",
        text::count(others + 1, "rule object")
    ))
}

impl Report {
    /// `holders` counts each rule's objects, and `orphans` names the rule of each orphan.
    pub fn new<'a>(
        installation: &Installation,
        problems: &BTreeMap<String, String>,
        holders: &BTreeMap<String, usize>,
        held: &[Held],
        orphans: impl Iterator<Item = &'a str>,
    ) -> Self {
        let mut teams = BTreeMap::new();
        let mut count = |rule: &str, change: &dyn Fn(&mut TeamHealth)| {
            if let Some((namespace, _)) = names::of_team(rule) {
                let new = || TeamHealth { namespace: namespace.to_owned(), ..TeamHealth::default() };
                change(teams.entry(namespace.to_owned()).or_insert_with(new));
            }
        };
        objects(installation).for_each(|object| count(&object.input.identity.to_string(), &|team| team.rules += 1));
        for (rule, why) in problems {
            count(rule, &|team| {
                team.not_ready += 1;
                team.example.get_or_insert_with(|| text::printable(&format!("{rule}: {why}"), 160));
            });
        }
        let mut held_by_rule: HashMap<&str, usize> = HashMap::new();
        for one in held {
            *held_by_rule.entry(&one.rule).or_default() += 1;
            count(&one.rule, &|team| {
                (team.held, team.stuck) = (team.held + 1, team.stuck + usize::from(one.needs_a_person))
            });
        }
        orphans.for_each(|rule| count(rule, &|team| team.orphans += 1));

        let ledger = &installation.ledger;
        let classes = installation.classes.iter().map(|class| {
            let label = class.widest.name.as_str();
            let rules =
                || installation.loaded_rules().filter(|rule| rule.label() == label).map(|rule| rule.name.as_str());
            let record = ledger.classes.get(&class.name);
            ClassHealth {
                name: class.name.clone(),
                plugin: class.widest.plugin.clone(),
                plugin_digest: record.and_then(|record| record.plugin_digest.clone()),
                health: match record.is_some_and(|record| record.fault.is_some()) {
                    _ if ledger.pauses.since(label).is_some() => "paused",
                    true => "broken",
                    false if problems::is_troubled(label, ledger) => "troubled",
                    false => "ok",
                },
                rules: rules().count(),
                objects: rules().filter_map(|rule| holders.get(rule)).sum(),
                held: rules().filter_map(|rule| held_by_rule.get(rule)).sum(),
            }
        });
        Self { classes: classes.collect(), teams: teams.into_values().collect() }
    }

    pub fn class_table(&self) -> String {
        let row = |class: &ClassHealth| {
            let [rules, objects, held] = [class.rules, class.objects, class.held].map(|count| count.to_string());
            [class.name.clone(), text::printable(&class.plugin, 60), class.health.to_owned(), rules, objects, held]
        };
        table(["CLASS", "PLUGIN", "HEALTH", "RULES", "OBJECTS", "HELD"], self.classes.iter().map(row))
    }

    pub fn team_table(&self) -> String {
        let mut needy: Vec<_> =
            self.teams.iter().filter(|team| team.not_ready + team.stuck + team.orphans > 0).collect();
        needy.sort_by_key(|team| (team.stuck == 0, team.orphans == 0));
        let row = |team: &&TeamHealth| {
            let [not_ready, stuck, orphans] = [team.not_ready, team.stuck, team.orphans].map(|count| count.to_string());
            [
                team.namespace.clone(),
                format!("{not_ready} of {}", team.rules),
                stuck,
                orphans,
                team.example.clone().unwrap_or_default(),
            ]
        };
        let rows = table(
            ["NAMESPACE", "NOT READY", "STUCK", "ORPHANS", "FOR EXAMPLE"],
            needy.iter().take(MOST_TEAMS).map(row),
        );
        rows + &more(needy.len().saturating_sub(MOST_TEAMS), "namespace")
    }
}

/// Keeps every row of the administrators' rules, and for the whole cluster only a few of the teams'.
pub fn abridge<T>(rows: impl IntoIterator<Item = T>, rule: impl Fn(&T) -> &str, is_for_all: bool) -> (Vec<T>, String) {
    let (mut shown, mut total, mut left_out) = (HashMap::<String, usize>::new(), 0, 0);
    let is_kept = |row: &T| {
        let Some((namespace, _)) = names::of_team(rule(row)).filter(|_| is_for_all) else { return true };
        let of_team = shown.entry(namespace.to_owned()).or_default();
        let has_room = total < MOST_ROWS && *of_team < MOST_ROWS_OF_A_TEAM;
        *if has_room { &mut total } else { &mut left_out } += 1;
        *of_team += 1;
        has_room
    };
    let kept = rows.into_iter().filter(is_kept).collect();
    (kept, more(left_out, "row"))
}

fn more(count: usize, noun: &str) -> String {
    if count == 0 {
        return String::new();
    }
    format!("and {}; -n NAMESPACE shows one team's, and -o json has all\n", text::count(count, &format!("more {noun}")))
}
