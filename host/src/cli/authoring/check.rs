//! `epilogue check`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use crate::catalog::{Content, LoadedRule, is_plugin};
use crate::cli::files::read_directory_or_file;
use crate::cli::output::sections;
use crate::cli::output::{Output, exit_code, table};
use crate::cli::plugin_sources::PluginSources;
use crate::document::Diagnostic;
use crate::rule::Class;
use crate::rule::{Instance, Match, Mode, Site};
use crate::sandbox::Description;
use crate::text;

#[derive(Args)]
pub struct Options {
    /// A plugin directory, one rule file, or one .wasm file
    path: PathBuf,

    /// The installation that the rules are for, which shows in default finalizers
    #[arg(long, value_name = "NAME", env = "EPILOGUE_INSTANCE", default_value = "default")]
    instance: Instance,

    /// The namespace of the NamespaceRules that name none [default: one that their class is for]
    #[arg(short, long, value_parser = crate::cli::connection::namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    plugins: PluginSources,
}

#[derive(Default, Serialize)]
struct Findings {
    rules: Vec<RuleSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    classes: Vec<ClassSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plugin: Option<PluginSummary>,
    faults: Vec<Diagnostic>,
    notices: Vec<Diagnostic>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RuleSummary {
    name: String,
    file: String,
    mode: Mode,
    /// As `Kind` or `Kind.group`.
    kinds: Vec<String>,
    plugin: String,
    plugin_digest: String,
    finalizer: String,
    adds_finalizer: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ClassSummary {
    name: String,
    file: String,
    namespaces: Vec<String>,
    kinds: Vec<String>,
    plugin: String,
    fixes_config: bool,
}

#[derive(Serialize)]
struct PluginSummary {
    digest: String,
    bytes: usize,
    #[serde(flatten)]
    description: Description,
}

pub async fn execute(options: Options) -> Result<ExitCode> {
    let path = &options.path;
    let findings = if is_plugin(path) && !path.is_dir() {
        check_plugin(path, &options.plugins).await?
    } else {
        check_rules(path, &options).await?
    };
    options.output.print(&findings, |findings| {
        findings.notices.iter().for_each(|notice| eprintln!("note: {notice}"));
        findings.faults.iter().for_each(|fault| eprintln!("error: {fault}"));
        findings.plugin.as_ref().map_or_else(
            || sections([("", rule_table(&findings.rules)), ("", class_table(&findings.classes))]),
            plugin_text,
        )
    })?;
    Ok(exit_code(findings.faults.is_empty()))
}

async fn check_rules(path: &Path, options: &Options) -> Result<Findings> {
    let listing = read_directory_or_file(path)?;
    let site = Site { instance: options.instance.clone(), ..Site::default() };
    let (catalog, report) = options.plugins.load(&listing, site, options.namespace.as_deref(), &[]).await?;
    let rules: Vec<_> = catalog.rules.values().filter_map(|loaded| summarize(loaded)).collect();
    let mut faults = report.faults;
    let classes: Vec<_> = catalog
        .classes
        .by_name
        .values()
        .filter(|loaded| loaded.fault.is_none())
        .map(|loaded| summarize_class(&loaded.class))
        .collect();
    if rules.is_empty() && classes.is_empty() && faults.is_empty() {
        faults.push(Diagnostic::new(&path.to_string_lossy(), None, super::NO_RULES));
    }
    Ok(Findings { rules, classes, plugin: None, faults, notices: report.notices })
}

async fn check_plugin(path: &Path, plugins: &PluginSources) -> Result<Findings> {
    let sandbox = plugins.sandbox()?;
    let load = async {
        let Content { bytes, digest } = Content::read_plugin(path)?;
        let plugin = sandbox.load(bytes.clone(), digest).await.map_err(|error| format!("{error:#}"))?;
        Ok::<_, String>(PluginSummary {
            digest: plugin.digest,
            bytes: bytes.len(),
            description: Arc::unwrap_or_clone(plugin.description),
        })
    };
    Ok(match load.await {
        Ok(plugin) => Findings { plugin: Some(plugin), ..Findings::default() },
        Err(why) => {
            Findings { faults: vec![Diagnostic::new(&path.to_string_lossy(), None, why)], ..Findings::default() }
        }
    })
}

fn summarize(loaded: &LoadedRule) -> Option<RuleSummary> {
    let rule = &loaded.rule;
    let mut kinds: Vec<_> = rule.matches.iter().map(Match::qualified_kind).collect();
    kinds.dedup();
    Some(RuleSummary {
        name: rule.name.clone(),
        file: text::line(&rule.origin.file),
        mode: rule.mode,
        kinds,
        plugin: rule.plugin.clone(),
        plugin_digest: loaded.plugin_digest()?.to_owned(),
        finalizer: rule.finalizer.clone(),
        adds_finalizer: rule.adds_finalizer,
    })
}

fn summarize_class(class: &Class) -> ClassSummary {
    let entries = &class.widest.matches;
    ClassSummary {
        name: class.name.clone(),
        file: text::line(&class.widest.origin.file),
        namespaces: entries.first().and_then(|entry| entry.bounds().namespaces).unwrap_or_default(),
        kinds: entries.iter().map(Match::qualified_kind).collect(),
        plugin: class.widest.plugin.clone(),
        fixes_config: class.fixes_config(),
    }
}

fn class_table(classes: &[ClassSummary]) -> String {
    let row = |class: &ClassSummary| {
        let config = if class.fixes_config { "fixed" } else { "the team's" }.to_owned();
        [
            class.name.clone(),
            class.namespaces.join(","),
            class.kinds.join(","),
            class.plugin.clone(),
            config,
            class.file.clone(),
        ]
    };
    table(["CLASS", "NAMESPACES", "KINDS", "PLUGIN", "CONFIG", "FILE"], classes.iter().map(row))
}

fn rule_table(rules: &[RuleSummary]) -> String {
    let row = |rule: &RuleSummary| {
        let finalizer = format!("{}{}", rule.finalizer, if rule.adds_finalizer { "" } else { " (not added)" });
        let mode = format!("{:?}", rule.mode);
        [rule.name.clone(), mode, rule.kinds.join(","), rule.plugin.clone(), finalizer, rule.file.clone()]
    };
    table(["RULE", "MODE", "KINDS", "PLUGIN", "FINALIZER", "FILE"], rules.iter().map(row))
}

fn plugin_text(PluginSummary { digest, bytes, description }: &PluginSummary) -> String {
    let kubernetes = description.needs.kubernetes.iter().map(|need| {
        let resource = format!("{}.{}", need.resource, need.api_group);
        format!("{} {}", need.verbs.join(","), resource.trim_end_matches('.'))
    });
    let protocols = [("HTTP", description.needs.http), ("SQL", description.needs.sql), ("TCP", description.needs.tcp)];
    let protocols = protocols.into_iter().filter(|(_, is_needed)| *is_needed).map(|(name, _)| name.to_owned());
    let needs: Vec<_> = protocols.chain(kubernetes).collect();
    let fields = [
        ("Name:", description.name.clone()),
        ("Version:", description.version.clone()),
        ("Description:", description.description.clone()),
        ("Needs:", if needs.is_empty() { "none stated".to_owned() } else { needs.join("; ") }),
        ("Config:", "-o json prints its schema".to_owned()),
        ("Inventory:", if description.inventory_schema.is_null() { "none" } else { "yes" }.to_owned()),
        ("Size:", format!("{bytes} bytes")),
        ("Digest:", digest.clone()),
    ];
    fields.iter().map(|(label, value)| format!("{label:14}{}\n", text::line(value))).collect()
}
