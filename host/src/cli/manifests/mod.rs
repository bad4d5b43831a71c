//! `epilogue manifests`

mod admission;
mod rbac;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand, ValueEnum};
use serde_json::{Value, json};

use super::connection::namespace;
use super::files::read_directory_or_file;
use crate::document::{self, Problem};
use crate::permission::KindNames;
use crate::rule::{self, Class, Instance, Match, NamespaceRule, Rule, Site, names};

#[derive(Subcommand)]
pub enum Command {
    /// Print the least Roles and ClusterRole that these rules need, with their bindings
    Rbac(rbac::Options),
    /// Print MutatingAdmissionPolicies that add these rules' finalizers at creation
    Admission(admission::Options),
    /// Print the CustomResourceDefinitions that `run --cluster-rules` needs
    Crds {
        /// How the result is written
        #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
        output: Format,
    },
}

/// The rules, and the host that will run them.
#[derive(Args)]
struct Installation {
    /// A plugin directory, or one rule file
    path: PathBuf,

    /// The host's own namespace
    #[arg(long, value_name = "NAMESPACE", env = "EPILOGUE_HOST_NAMESPACE", default_value = "epilogue", value_parser = namespace)]
    host_namespace: String,

    /// The host's service account, in that namespace
    #[arg(long, value_name = "NAME", default_value = "epilogue", value_parser = object_name)]
    service_account: String,

    /// The installation, where several share a cluster
    #[arg(long, value_name = "NAME", env = "EPILOGUE_INSTANCE", default_value = "default")]
    instance: Instance,

    /// The plural of a kind that does not have the usual one; may be repeated
    #[arg(long = "plural", value_name = "KIND.GROUP=PLURAL", value_parser = plural)]
    plurals: Vec<(String, String)>,

    /// How the result is written
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

pub fn execute(command: Command) -> Result<ExitCode> {
    let (objects, format) = match command {
        Command::Rbac(options) => (rbac::objects(&options)?, options.installation.output),
        Command::Admission(options) => (admission::objects(&options)?, options.installation.output),
        Command::Crds { output } => (rule::crds(), output),
    };
    let text = match format {
        Format::Json => {
            serde_json::to_string_pretty(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))? + "\n"
        }
        Format::Yaml => objects.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?.join("---\n"),
    };
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the manifests")
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

impl Installation {
    /// Needs no plugin. Any fault is fatal, since manifests that leave a rule out would take away what it has.
    ///
    /// A class counts as the widest rule that it allows. The flag says whether there is a document for teams.
    fn rules(&self, namespaces: &[String]) -> Result<(Vec<Rule>, bool)> {
        let (path, site) = (&self.path, Site { instance: self.instance.clone(), namespaces: namespaces.to_vec() });
        let listing = read_directory_or_file(path)?;
        let (mut rules, mut faults, mut of_teams) = (Vec::new(), Vec::new(), Vec::new());
        for source in listing.documents().values().map(|parsed| rule::read(parsed, &site)) {
            rules.extend(source.rules.into_iter().chain(source.classes.into_iter().map(|class| class.widest)));
            of_teams.extend(source.namespace_rules);
            faults.extend(source.faults);
        }
        let is_for_teams = !of_teams.is_empty() || rules.iter().any(|rule| Class::is_label(&rule.name));
        for document in of_teams {
            let (origin, read) = (document.origin.clone(), NamespaceRule::read(document));
            let problems = match read {
                Ok(read) if rules.iter().any(|rule| rule.name == Class::label(read.class())) => Vec::new(),
                Ok(read) => vec![Problem::new(
                    "/spec/class",
                    format!("its permissions follow from RuleClass {:?}, which is not here", read.class()),
                )],
                Err(problems) => problems,
            };
            faults.extend(document::faults(problems, &origin));
        }
        rules.sort_by(|a, b| a.name.cmp(&b.name));
        for (first, second) in rules.iter().zip(rules.iter().skip(1)).filter(|(a, b)| a.name == b.name) {
            let message = format!("{} is already defined at {}", first.name, first.origin.place("/metadata/name"));
            faults.push(second.origin.locate(&Problem::new("/metadata/name", message)));
        }
        faults.iter().for_each(|fault| eprintln!("error: {fault}"));
        ensure!(faults.is_empty(), "nothing was printed, because the rules have faults");
        Ok((rules, is_for_teams))
    }

    fn kind_names(&self, rules: &[Rule], cluster_scoped: &[String]) -> Result<KindNames> {
        let plurals = self.plurals.iter().cloned().collect();
        let names = KindNames { plurals, cluster_scoped: cluster_scoped.iter().cloned().collect() };
        let entries = || rules.iter().flat_map(|rule| &rule.matches);
        let matched: BTreeSet<_> = entries().map(Match::qualified_kind).collect();
        if let Some(stray) = names.plurals.keys().chain(&names.cluster_scoped).find(|kind| !matched.contains(*kind)) {
            bail!("no rule matches {stray:?}; they match {}", Vec::from_iter(matched).join(", "));
        }
        let guessed = entries().filter(|entry| names.is_a_guess(entry));
        let guesses: BTreeSet<_> =
            guessed.map(|entry| (entry.qualified_kind(), names.resource(entry).plural)).collect();
        for (kind, plural) in guesses {
            eprintln!("note: taking the plural of {kind} to be {plural}; if it is not, pass --plural {kind}=PLURAL");
        }
        Ok(names)
    }
}

fn manifest(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"], body["metadata"]["name"]) = (api_version.into(), kind.into(), name.into());
    body
}

fn object_name(text: &str) -> Result<String, String> {
    if names::is_dns_subdomain(text) { Ok(text.to_owned()) } else { Err("not an object's name".to_owned()) }
}

fn plural(text: &str) -> Result<(String, String), String> {
    let (kind, plural) = (text.split_once('=').filter(|(_, plural)| names::is_dns_label(plural)))
        .ok_or("write it as Mouse.example.com=mice")?;
    Ok((kind.to_owned(), plural.to_owned()))
}
