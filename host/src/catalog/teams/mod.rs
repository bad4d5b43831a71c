//! The NamespaceRules. Each namespace is loaded by itself, so that its faults and its cost stay its own.

mod load;
mod reload;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use reload::TeamReloader;

use self::load::{Written, load};
use super::{Catalog, Classes, LoadReport, LoadedRule};
use crate::document::{Diagnostic, Document, Problem};
use crate::pace::Pace;
use crate::reply_budget::ReplyShare;
use crate::rule::{ObjectInput, RuleObject, names};
use crate::sandbox::CpuShare;

/// One namespace's rules.
pub struct Team {
    /// What it was loaded under.
    pub classes: Arc<Classes>,
    /// By `NAMESPACE/NAME`.
    pub members: BTreeMap<String, Member>,
    shares: Shares,
}

/// All rules of a namespace together get what one rule of an administrator does.
#[derive(Clone, Default)]
struct Shares {
    pace: Pace,
    cpu: Arc<CpuShare>,
    replies: ReplyShare,
}

/// What became of one NamespaceRule.
#[derive(Clone, Default)]
pub struct Member {
    /// `None` for one in a file.
    pub object: Option<Arc<ObjectInput>>,
    /// With faults, this is its last good version or one that only holds.
    pub loaded: Option<Arc<LoadedRule>>,
    pub faults: Vec<Diagnostic>,
    /// Its last edit waits for a plugin, so `loaded` is the version before.
    pub is_deferred: bool,
}

/// For a command, puts the teams' rules among the others.
pub(super) async fn add_to(
    catalog: &mut Catalog,
    report: &mut LoadReport,
    documents: Vec<Document>,
    default_namespace: Option<&str>,
    objects: &[Arc<RuleObject>],
) {
    let mut teams: BTreeMap<String, BTreeMap<String, Written>> = BTreeMap::new();
    for object in objects {
        let Some(namespace) = object.input.identity.namespace.clone() else { continue };
        teams.entry(namespace).or_default().insert(object.input.identity.name.clone(), Written::of(object));
    }
    for document in documents {
        let (metadata, origin) = (&document.value["metadata"], document.origin.clone());
        let class = document.value["spec"]["class"].as_str().and_then(|name| catalog.classes.by_name.get(name));
        let written = Some(&metadata["namespace"]).filter(|name| !name.is_null());
        let namespace = match written.map(|name| name.as_str().map_or_else(|| name.to_string(), str::to_owned)) {
            Some(name) if !names::is_dns_label(&name) => {
                report.faults.push(origin.locate(&Problem::new("/metadata/namespace", "is not a namespace's name")));
                continue;
            }
            Some(name) => name,
            None => default_namespace
                .map(str::to_owned)
                .or(class.map(|one| one.class.sample_namespace()))
                .unwrap_or("default".to_owned()),
        };
        let name = metadata["name"].as_str().map_or_else(|| metadata["name"].to_string(), str::to_owned);
        let written = Written { name: name.clone(), origin: origin.clone(), document: Ok(document), object: None };
        if let Some(first) =
            teams.entry(namespace).or_default().insert(name.clone(), written).filter(|first| first.object.is_none())
        {
            let message = format!("{name} is already defined at {}", first.origin.place("/metadata/name"));
            report.faults.push(origin.locate(&Problem::new("/metadata/name", message)));
        }
    }
    for (namespace, written) in teams {
        let team = load(&namespace, written.into_values().collect(), &catalog.classes, None, Shares::default()).await;
        for (name, Member { object, loaded, faults, .. }) in team.members {
            if object.is_some() { &mut report.of_teams } else { &mut report.faults }.extend(faults);
            if let Some(loaded) = loaded {
                let notices = loaded.cleaner.iter().flat_map(|cleaner| &cleaner.notices).filter(|_| object.is_none());
                report.notices.extend(notices.map(|notice| loaded.rule.origin.locate(notice)));
                catalog.rules.insert(name, loaded);
            }
        }
    }
    catalog.faults.clone_from(&report.faults);
}
