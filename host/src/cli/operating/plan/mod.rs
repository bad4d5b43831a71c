//! `epilogue plan`

mod forecasts;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::entry::Reference;
use super::installation::{Installation, NotInstalled};
use super::listing::{self, Reach};
use crate::cli::connection::{Connection, namespace};
use crate::cli::files::{names_of, read_directory};
use crate::cli::output::{Output, exit_code, sections, table};
use crate::cli::plugin_sources::PluginSources;
use crate::cluster::Cluster;
use crate::document::Diagnostic;
use crate::ledger::Ledger;
use crate::lifecycle::{Hold, Notice, Step};
use crate::object::Object;
use crate::rule::grant::{CREDENTIAL_LABEL, is_offered_as_credential};
use crate::rule::{Instance, NeededSecret, OwnerScope, Rule, RuleKind, Standing};
use crate::text;
use forecasts::{Forecasts, Foreseen};

const EXAMPLES: usize = 3;
const MOST_TEAM_FAULTS: usize = 10;

#[derive(Args)]
pub struct Options {
    /// The rules and plugins, in place of the host's
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    /// Show only this namespace's objects [default: all that the host watches]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    plugins: PluginSources,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct Plan {
    changes: Vec<Change>,
    /// For the rules that have `resource` or `skipWhen`.
    objects: Vec<Foreseen>,
    warnings: Vec<String>,
    faults: Vec<Diagnostic>,
    /// Kinds that could not be listed, so that the plan is not whole.
    unlisted: Vec<String>,
}

#[derive(Serialize)]
struct Change {
    rule: String,
    action: Action,
    #[serde(flatten)]
    object: Reference,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
enum Action {
    Add,
    Keep,
    Rename,
    Cleanup,
    Retire,
    Hold,
    Release,
    LetGo,
    Orphan,
    Undecided,
}

impl Action {
    fn of(step: &Step, rule: &Rule, object: &Object) -> Option<Self> {
        Some(match step {
            Step::Protect if rule.finalizers_on(object).next().is_none() => Self::Add,
            Step::Protect | Step::DropFormer => Self::Rename,
            Step::Unprotect => Self::Release,
            Step::LetGo(_) => Self::LetGo,
            Step::Hold(Hold::Orphaned) | Step::Report(Notice::Orphaned) => Self::Orphan,
            Step::Hold(Hold::Paused | Hold::SkipWhenFails(_)) => Self::Hold,
            Step::Report(Notice::Undecided(_)) => Self::Undecided,
            // One that has to wait its turn is still cleaned.
            step if step.is_owed() && object.is_deleting() => Self::Cleanup,
            step if step.is_owed() => Self::Retire,
            _ => return None,
        })
    }

    fn words(self) -> &'static str {
        match self {
            Self::Add => "add the finalizer",
            Self::Keep => "keep as a credential",
            Self::Rename => "rename the finalizer",
            Self::Cleanup => "clean up (deleting)",
            Self::Retire => "clean up (LIVE)",
            Self::Hold => "hold",
            Self::Release => "release, no cleanup (live)",
            Self::LetGo => "let go, no cleanup",
            Self::Orphan => "leave orphaned",
            Self::Undecided => "leave, as `when` fails",
        }
    }
}

pub async fn execute(options: Options) -> Result<ExitCode> {
    let (connection, directory) = (&options.connection, &options.directory);
    let listing = read_directory(directory)?;
    let cluster = connection.connect().await?;
    let sources = listing.documents();
    // A team's files add to what the host has, where an administrator's take the place of its directory.
    let is_a_teams =
        names_of(RuleKind::Rule, &sources).is_empty() && !names_of(RuleKind::NamespaceRule, &sources).is_empty();
    let (ledger, objects) = match Installation::find(&cluster, connection).await {
        Err(error) if is_a_teams || error.is::<NotInstalled>() => (Ledger::default(), Vec::new()),
        Err(error) => return Err(error),
        Ok(mut found) if is_a_teams => {
            let classes = found.rule_objects(&[RuleKind::RuleClass], None).await.unwrap_or_default();
            found.ledger.claims.clear();
            (found.ledger, classes)
        }
        Ok(found) => {
            let changed = names_of(RuleKind::RuleClass, &sources);
            (found.ledger.clone(), found.objects_beside_the_directory(|class| changed.contains(&class)).await?)
        }
    };
    let site = ledger.site(&connection.instance);
    let namespace = options.namespace.as_deref().unwrap_or(cluster.context_namespace());
    let (catalog, report) = options.plugins.load(&listing, site, Some(namespace), &objects).await?;
    let in_force = ledger.rules_in_force(&catalog.written(), &connection.instance, |_| false);
    let rules: Vec<_> = in_force.iter().collect();

    let (mut changes, mut secrets, mut warnings) = (Vec::new(), BTreeSet::new(), Vec::new());
    let (mut forecasts, only) = (Forecasts::default(), options.namespace.as_deref());
    let is_shown = |namespace: Option<&str>| only.is_none() || only == namespace;
    // Fellow owners may be in other namespaces.
    let is_wide = rules.iter().flat_map(|rule| &rule.resource).any(|resource| resource.scope == OwnerScope::Cluster);
    let gaps = listing::visit(&cluster, &rules, only.filter(|_| !is_wide), Reach::Bounds, |_, object| {
        rules.iter().for_each(|rule| forecasts.see(rule, &object));
        if !is_shown(object.namespace()) {
            return;
        }
        for (rule, step) in listing::steps(&object, &rules) {
            let change = |action| Change { rule: rule.name.clone(), action, object: Reference::to(&object) };
            changes.extend(Action::of(&step, rule, &object).map(change));
            for secret in rule.secrets_for(&object).take_while(|_| step == Step::Protect || rule.holds(&object)) {
                match secret {
                    Ok(secret) => _ = secrets.insert((rule.name.clone(), secret)),
                    Err(why) => {
                        warnings.push(format!("rule {}: {} {}: {why}", rule.name, object.kind(), object.identity()))
                    }
                }
            }
        }
    })
    .await;
    let mut objects = forecasts.finish();
    objects.retain(|one| is_shown(one.object.namespace.as_deref()));
    divert(&mut changes, &objects);
    for (rule, secret) in secrets {
        match to_keep(&cluster, &secret, &connection.instance).await {
            Ok(object) => changes.extend(object.map(|object| Change { rule, action: Action::Keep, object })),
            Err(why) => warnings.push(format!(
                "rule {rule}: objects log in with Secret {}/{}, which {why}",
                secret.namespace, secret.name
            )),
        }
    }
    warnings.extend(gaps.absent.iter().map(|kind| format!("the cluster does not serve {kind}")));
    warnings.extend(
        (catalog.rules.is_empty() && catalog.classes.by_name.is_empty())
            .then(|| format!("{} has no rule that loads", directory.display())),
    );
    for rule in in_force.iter().filter(|rule| rule.standing != Standing::Orphaned) {
        let is_cleanup =
            |change: &&Change| change.rule == rule.name && matches!(change.action, Action::Cleanup | Action::Retire);
        if rule.controls.braked {
            warnings.push(format!(
                "the brake of rule {} has tripped, so its new cleanups wait for `epilogue resume`",
                rule.name
            ));
        } else if let Some(brake) = rule.brake.filter(|brake| changes.iter().filter(is_cleanup).count() > brake.max) {
            warnings.push(format!("the brake of rule {} would trip after {} cleanups", rule.name, brake.max));
        }
    }
    let of_teams: Vec<_> =
        report.of_teams.iter().map(|fault| format!("a team's rule would not load: {fault}")).collect();
    warnings.extend(of_teams.iter().take(MOST_TEAM_FAULTS).cloned());
    warnings.extend(
        (of_teams.len() > MOST_TEAM_FAULTS)
            .then(|| format!("teams' rules have {} in all", text::count(of_teams.len(), "fault"))),
    );
    let plan = Plan { changes, objects, warnings, faults: report.faults, unlisted: gaps.unlisted };
    options.output.print(&plan, as_text)?;
    Ok(exit_code(plan.faults.is_empty() && plan.unlisted.is_empty()))
}

/// Only the other owners tell whether a cleanup would really run.
fn divert(changes: &mut [Change], objects: &[Foreseen]) {
    let steps: HashMap<_, _> =
        objects.iter().filter_map(|one| Some(((&one.rule, &one.object.uid), one.forecast.diversion()?))).collect();
    for change in changes.iter_mut().filter(|change| change.action == Action::Cleanup) {
        change.action = match steps.get(&(&change.rule, &change.object.uid)) {
            Some(Step::LetGo(_)) => Action::LetGo,
            Some(_) => Action::Hold,
            None => Action::Cleanup,
        };
    }
}

/// The Secret, unless it has the finalizer already.
async fn to_keep(cluster: &Cluster, needed: &NeededSecret, instance: &Instance) -> Result<Option<Reference>, String> {
    let secret = cluster.read_secret_metadata(&needed.namespace, &needed.name).await;
    match secret.map_err(|error| format!("cannot be read: {error}"))? {
        None => Err("does not exist".to_owned()),
        Some(secret) if needed.needs_label && !is_offered_as_credential(secret.json()) => {
            Err(format!("lacks the label {CREDENTIAL_LABEL}=true"))
        }
        Some(secret) if secret.is_deleting() => Err("is being deleted".to_owned()),
        Some(secret) => Ok((!secret.has_finalizer(&instance.secret_finalizer())).then(|| Reference::to(&secret))),
    }
}

fn as_text(plan: &Plan) -> String {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for change in &plan.changes {
        groups.entry((&change.rule, change.action)).or_default().push(&change.object);
    }
    let row = |((rule, action), objects): ((&String, Action), Vec<&Reference>)| {
        let name = |object: &&Reference| {
            format!(
                "{}{}",
                object.kind_and_name(),
                object.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default()
            )
        };
        let examples: Vec<_> = objects
            .iter()
            .take(EXAMPLES)
            .map(name)
            .chain((objects.len() > EXAMPLES).then(|| "...".to_owned()))
            .collect();
        [rule.clone(), action.words().to_owned(), objects.len().to_string(), examples.join(", ")]
    };
    let errors = plan.faults.iter().map(ToString::to_string).chain(plan.unlisted.iter().cloned());
    sections([
        ("", table(["RULE", "WOULD", "COUNT", "OBJECTS"], groups.into_iter().map(row))),
        ("", if plan.changes.is_empty() { "No object would change.\n".to_owned() } else { String::new() }),
        ("When they are deleted:", forecasts::as_text(&plan.objects)),
        ("", plan.warnings.iter().map(|warning| format!("warning: {}\n", text::line(warning))).collect()),
        ("", errors.map(|error| format!("error: {}\n", text::line(error))).collect()),
    ])
}
