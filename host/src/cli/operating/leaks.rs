//! `epilogue leaks`

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use serde::Serialize;

use super::installation::{Installation, NotInstalled, connect_beside_the_host};
use crate::capability::Backends;
use crate::catalog::{Catalog, LoadedRule};
use crate::cli::connection::Connection;
use crate::cli::files::read_directory;
use crate::cli::output::{Output, exit_code, progress, sections, table};
use crate::cli::plugin_sources::PluginSources;
use crate::cluster::LedgerError;
use crate::resources::{Progress, Search};
use crate::rule::Site;
use crate::text;

const IN_DOUBT: u8 = 2;
const CAUTION: &str = "A resource that another cluster owns, or that was kept on purpose, looks like a leak too. \
                       Keep those out with `where`, a prefix or the query in the rule's resource.inventory.";

#[derive(Args)]
pub struct Options {
    /// The rules and plugins
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    /// Only this rule [default: each that has a resource.inventory]
    #[arg(long, value_name = "NAME")]
    rule: Option<String>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    plugins: PluginSources,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Default, Serialize)]
struct Report {
    rules: Vec<Searched>,
    leaks: Vec<Leak>,
    notes: Vec<&'static str>,
    /// With one of these, the other lists are empty.
    errors: Vec<String>,
}

#[derive(Serialize)]
struct Searched {
    name: String,
    resources: usize,
    leaks: usize,
}

#[derive(Serialize)]
struct Leak {
    rule: String,
    id: String,
}

pub async fn execute(options: Options) -> Result<ExitCode> {
    let report = search(&options).await.unwrap_or_else(|error| Report {
        errors: vec![text::line(text::with_causes(error.as_ref()))],
        ..Report::default()
    });
    for error in &report.errors {
        eprintln!("epilogue: {error}\nThe picture is not whole, so no leak is named.");
    }
    options.output.print(&report, as_text)?;
    Ok(if report.errors.is_empty() { exit_code(report.leaks.is_empty()) } else { ExitCode::from(IN_DOUBT) })
}

async fn search(options: &Options) -> Result<Report> {
    let listing = read_directory(&options.directory)?;
    // Not confined as the host may be, since an object anywhere can own a resource.
    let site = Site { instance: options.connection.instance.clone(), ..Site::default() };
    let cluster = connect_beside_the_host(&options.connection).await?;
    // The rules that are cluster objects have owners too.
    let objects = match Installation::at(cluster.clone(), &site.instance).await {
        // Whoever may not read the ledger has only the directory to go by.
        Err(error) if error.is::<NotInstalled>() || error.downcast_ref().is_some_and(LedgerError::is_forbidden) => {
            Vec::new()
        }
        found => {
            let found = found?;
            let has_ids =
                |name: &str| found.classes.iter().any(|class| class.name == name && class.widest.resource.is_some());
            found.objects_beside_the_directory(has_ids).await?
        }
    };
    let (catalog, loading) = options.plugins.load(&listing, site, None, &objects).await?;
    // A rule that does not load may be one whose objects are owners.
    if let Some(fault) = loading.faults.first() {
        bail!("{fault}");
    }
    let (chosen, rules) = (choose(&catalog, options.rule.as_deref())?, catalog.written());
    let effects = Arc::new(Backends::new(cluster.clone(), options.directory.clone()));
    let mut report = Report::default();
    for loaded in chosen {
        let (name, spinner) = (&loaded.rule.name, progress("{spinner} rule {prefix}: {human_pos} {msg}", None));
        spinner.set_prefix(name.clone());
        let show = |progress| {
            let (count, what) = match progress {
                Progress::Resources(count) => (count, "resources"),
                Progress::Objects(count) => (count, "objects"),
            };
            spinner.set_position(count as u64);
            spinner.set_message(what);
        };
        show(Progress::Resources(0));
        let search = Search {
            cluster: &cluster,
            effects: effects.clone(),
            reserved: catalog.reserved.clone(),
            loaded,
            rules: &rules,
        };
        let found = search.run(&show).await;
        spinner.finish_and_clear();
        let found = found.map_err(|why| anyhow!("rule {name}: {why}"))?;
        report.rules.push(Searched { name: name.clone(), resources: found.resources, leaks: found.leaks.len() });
        report.leaks.extend(found.leaks.into_iter().map(|id| Leak { rule: name.clone(), id }));
    }
    effects.settle().await;
    report.notes.extend((!report.leaks.is_empty()).then_some(CAUTION));
    Ok(report)
}

fn choose<'a>(catalog: &'a Catalog, only: Option<&str>) -> Result<Vec<&'a LoadedRule>> {
    if let Some(name) = only.filter(|name| !catalog.rules.contains_key(*name)) {
        bail!("there is no rule {name:?}{}", text::nearest_hint(name, catalog.rules.keys().map(String::as_str)));
    }
    let named = catalog.rules.values().filter(|loaded| only.is_none_or(|name| name == loaded.rule.name));
    let has_inventory =
        |loaded: &&LoadedRule| loaded.rule.resource.as_ref().is_some_and(|resource| resource.inventory.is_some());
    let chosen: Vec<_> = named.map(Arc::as_ref).filter(has_inventory).collect();
    let subject = only.map_or("no rule has a".to_owned(), |name| format!("rule {name} has no"));
    ensure!(!chosen.is_empty(), "{subject} resource.inventory, so there is nothing to hold the objects against");
    Ok(chosen)
}

fn as_text(Report { rules, leaks, notes, .. }: &Report) -> String {
    // Printed as it is, an id with a line break or a space at its end would pass for another.
    let shown = |id: &String| if text::line(id).trim() == id { id.clone() } else { format!("{id:?}") };
    let summary = |Searched { name, resources, leaks }: &Searched| {
        format!("Rule {name}: {} among {}.\n", text::count(*leaks, "leak"), text::count(*resources, "resource"))
    };
    sections([
        ("", table(["RULE", "ID THAT NO OBJECT HAS"], leaks.iter().map(|leak| [leak.rule.clone(), shown(&leak.id)]))),
        ("", rules.iter().map(summary).collect()),
        ("", notes.iter().map(|note| format!("Note: {note}\n")).collect()),
    ])
}
