//! `epilogue release`

mod helm;
mod newcomers;
mod sweep;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use jiff::Timestamp;
use serde::Serialize;

use super::installation::{Installation, NotInstalled};
use crate::cli::audit::Audit;
use crate::cli::connection::{Connection, named_object, namespace};
use crate::cli::output::{Output, exit_code, sections, table};
use crate::cluster::Cluster;
use crate::cluster::KindName;
use crate::ledger::Ledger;
use crate::object::Identity;
use crate::rule::duration;
use crate::text;
use sweep::{Release, Selection, Sweep, Target};

/// How often the command tells the hosts to stop adding finalizers before it gives up.
const HALTS: usize = 3;

#[derive(Args)]
#[command(group(ArgGroup::new("what").args(["object", "rule", "all"]).required(true).multiple(true)))]
pub struct Options {
    /// One object, as kubectl names it
    #[arg(value_name = "KIND/NAME", num_args = 1..=2)]
    object: Vec<String>,

    /// Every object that has this rule's finalizer; or, with an object, only that finalizer
    #[arg(long, value_name = "RULE")]
    rule: Option<String>,

    /// Every finalizer that this installation adds or once added
    #[arg(long, conflicts_with_all = ["object", "rule"])]
    all: bool,

    /// Spare live objects, and go on protecting them
    #[arg(long)]
    deleting: bool,

    /// Only finalizers that no rule would finish
    #[arg(long)]
    orphans: bool,

    /// Give pending cleanups this long to finish first
    #[arg(long, value_name = "DURATION", value_parser = patience, default_value = "0s")]
    wait: Duration,

    /// Do it
    #[arg(short, long)]
    yes: bool,

    /// Succeed if there is no ledger, as when no host ever ran
    #[arg(long, requires = "all")]
    ignore_not_found: bool,

    #[command(flatten)]
    helm: helm::Options,

    /// The object's namespace; or, with --deleting or --orphans, the only one to sweep
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,

    #[command(flatten)]
    audit: Audit,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Released {
    dry_run: bool,
    objects: Vec<Release>,
    notes: Vec<String>,
    /// Empty if a fresh list was clean.
    errors: Vec<String>,
}

pub async fn execute(options: Options) -> Result<ExitCode> {
    ensure!(
        !(options.audit.is_stdout() && options.output.is_json()),
        "-o json needs stdout to itself; give --audit-log a file"
    );
    let cluster = options.connection.connect().await?;
    let released = match Installation::find(&cluster, &options.connection).await {
        Err(error) if options.ignore_not_found && error.is::<NotInstalled>() => {
            Released { notes: vec![error.to_string()], ..Released::default() }
        }
        installation => release(&cluster, installation?, &options).await?,
    };
    options.output.print(&released, as_text)?;
    Ok(exit_code(released.errors.is_empty()))
}

async fn release(cluster: &Cluster, installation: Installation, options: &Options) -> Result<Released> {
    let is_sweep = options.object.is_empty();
    let stops_adding = is_sweep && !options.deleting && !options.orphans;
    ensure!(
        !stops_adding || options.namespace.is_none(),
        "this stops the rule in every namespace; to free one, take it out of the rule and use --orphans, or use --deleting"
    );
    let target = match is_sweep {
        true => Target::Namespace(options.namespace.clone()),
        false => {
            let (kind, object) = named_object(cluster, &options.object, options.namespace.as_deref()).await?;
            Target::Object(kind, object.identity())
        }
    };
    let installation = &match (&target, &options.rule) {
        (Target::Object(_, Identity { namespace: None, .. }), _) => installation,
        (Target::Object(_, Identity { namespace, .. }), _) | (Target::Namespace(namespace), None) => {
            installation.with_teams(namespace.as_deref()).await
        }
        (Target::Namespace(_), Some(rule)) => installation.with_teams_of(rule).await,
    };
    let selection = Selection {
        rule: options.rule.clone(),
        spares_theirs: options.all,
        only_deleting: options.deleting,
        only_orphans: options.orphans,
    };
    let audit_log = options.audit.start()?;
    let is_off_the_record =
        audit_log.is_none() && installation.ledger.host.as_ref().is_some_and(|host| host.keeps_audit_log);
    let sweep = Sweep::new(installation, target, selection, audit_log);
    // Only objects know of a rule whose finalizer came back from a backup.
    if let Some(Err(unknown)) = options.rule.as_ref().map(|rule| installation.rules_called(rule))
        && sweep.preview().await.0.is_empty()
    {
        return Err(unknown);
    }
    let errors = helm::objections(installation, &options.helm).await;
    if !errors.is_empty() {
        return Ok(Released { dry_run: !options.yes, errors, ..Released::default() });
    }
    let mut released = Released { dry_run: !options.yes, ..Released::default() };
    if !options.yes {
        (released.objects, released.errors) = sweep.preview().await;
    } else if stops_adding {
        (released.objects, released.errors) = halt_and_sweep(installation, &sweep, options).await?;
    } else {
        (released.objects, released.errors) = sweep.run(options.wait).await;
    }
    if options.yes && is_sweep && !options.deleting && options.namespace.is_none() && released.errors.is_empty() {
        drop_claims(installation, options.rule.as_deref(), options.orphans).await?;
    }
    if is_off_the_record && !released.objects.is_empty() {
        released
            .notes
            .push("the host keeps an audit log, and this command writes to one only with --audit-log".to_owned());
    }
    let is_added_again = |release: &Release| release.object.deleted_at.is_none() && release.is_added;
    if stops_adding
        && installation.loaded_rules().any(|rule| {
            (rule.is_adding() || rule.is_of_a_team()) && options.rule.as_ref().is_none_or(|name| rule.is_called(name))
        })
    {
        released
            .notes
            .push("a host that starts later adds the finalizers again, unless the rules are gone by then".to_owned());
    } else if !stops_adding && released.objects.iter().any(is_added_again) {
        released.notes.push(
            "the object is live and its rule is active, so the host adds the finalizer again while it matches"
                .to_owned(),
        );
    }
    Ok(released)
}

/// A halt binds only the hosts that run when it is written, so this starts over if another host has taken over since.
async fn halt_and_sweep(
    installation: &Installation,
    sweep: &Sweep<'_>,
    options: &Options,
) -> Result<(Vec<Release>, Vec<String>)> {
    let leader = |ledger: &Ledger| ledger.host.as_ref().map(|host| host.name.clone());
    let halt = |ledger: &mut Ledger| (ledger.halt(options.rule.as_deref(), Timestamp::now()), leader(ledger));
    let (started, mut released, mut listed) = (Instant::now(), Vec::new(), BTreeSet::new());
    for _ in 0..HALTS {
        let (serial, halted) = installation.store.update(halt).await?;
        let obeyed = installation.wait_for_the_host(serial, "stop adding finalizers", |_| true).await;
        obeyed.context(if released.is_empty() { "nothing was released" } else { "not everything was released" })?;
        let (objects, errors) = sweep.run(options.wait.saturating_sub(started.elapsed())).await;
        let is_new = |release: &Release| listed.insert((release.object.uid.clone(), release.finalizers.clone()));
        released.extend(objects.into_iter().filter(is_new));
        if installation.store.read().await?.is_none_or(|stored| leader(&stored.ledger) == halted) {
            return Ok((released, errors));
        }
    }
    Ok((released, vec!["new hosts keep starting, and they add the finalizers again; stop them first".to_owned()]))
}

/// The host may have lost the right to list a kind along with its rule, and then cannot do this itself.
async fn drop_claims(installation: &Installation, rule: Option<&str>, only_orphans: bool) -> Result<()> {
    let loaded: Vec<_> = installation.loaded_rules().collect();
    let mut swept = installation.ledger.unbacked_claims(&loaded);
    let has_an_heir = |finalizer: &str| loaded.iter().any(|rule| rule.finalizers().any(|name| name == finalizer));
    swept.retain(|claim| {
        rule.is_none_or(|name| name == claim.rule)
            && !((only_orphans || rule.is_some()) && has_an_heir(&claim.finalizer))
    });
    let listed: BTreeSet<_> = installation.classes.iter().flat_map(|class| class.claims()).collect();
    let mut swept_kinds: Vec<_> =
        installation.ledger.class_claims.difference(&listed).filter(|_| rule.is_none()).collect();
    // The sweep has passed over any kind that it could not tell from an absent one.
    for kind in
        swept.iter().map(|claim| &claim.bounds).chain(swept_kinds.clone()).map(KindName::of).collect::<BTreeSet<_>>()
    {
        if installation.cluster.kind_in_any_version(&kind).await.is_err() {
            swept.retain(|claim| KindName::of(&claim.bounds) != kind);
            swept_kinds.retain(|claim| KindName::of(claim) != kind);
        }
    }
    let drop = |ledger: &mut Ledger| {
        if ledger.labels().eq(installation.ledger.labels()) {
            ledger.class_claims.retain(|claim| !swept_kinds.contains(&claim));
            ledger.claims.retain(|claim| !swept.contains(claim));
            let is_loaded = |name: &str| installation.ledger.labels().any(|label| label == name);
            ledger.secret_claims.retain(|claim| rule.is_some() || only_orphans || is_loaded(&claim.rule));
        }
    };
    Ok(installation.store.update(drop).await?)
}

fn patience(text: &str) -> Result<Duration, String> {
    if ["0", "0s"].contains(&text) { Ok(Duration::ZERO) } else { duration(text) }
}

fn as_text(Released { dry_run, objects, notes, errors }: &Released) -> String {
    let row = |release: &Release| {
        [
            release.object.namespace_cell(),
            release.object.kind_and_name(),
            release.object.age_cell(),
            release.finalizers.join(","),
        ]
    };
    let deleting = objects.iter().filter(|release| release.object.deleted_at.is_some()).count();
    let count = format!("{} ({deleting} deleting)", text::count(objects.len(), "object"));
    let result = match (objects.is_empty(), dry_run) {
        (true, _) if errors.is_empty() => "There is nothing to release.\n".to_owned(),
        (true, _) => String::new(),
        (false, true) => format!("This would release {count} without cleanup. Add --yes to do it.\n"),
        (false, false) => format!("Released {count} without cleanup.\n"),
    };
    sections([
        ("", table(["NAMESPACE", "OBJECT", "DELETING", "FINALIZERS"], objects.iter().map(row))),
        ("", result + &notes.iter().map(|note| format!("note: {}\n", text::line(note))).collect::<String>()),
        ("", errors.iter().map(|error| format!("error: {}\n", text::line(error))).collect()),
    ])
}
