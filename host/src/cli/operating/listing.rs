//! Lists every object that some rules could concern, once.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use tokio::time::Instant;

use crate::cli::output::progress;
use crate::cluster::{ApiError, Cluster, Depth, Kind, KindName, Query};
use crate::lifecycle::{self, Step};
use crate::object::{Object, api_group};
use crate::rule::Rule;

struct Listing {
    name: KindName,
    depth: Depth,
    namespaces: BTreeSet<Option<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Bounds,
    /// All namespaces, if the user may list them.
    WholeKind,
}

/// What could not be seen. Empty lists mean that the picture is whole.
#[derive(Default)]
pub struct Gaps {
    pub unlisted: Vec<String>,
    /// Kinds that the cluster does not serve. One that may have objects all the same is in `unlisted` too.
    pub absent: Vec<KindName>,
}

pub async fn visit(
    cluster: &Cluster,
    rules: &[&Rule],
    only_namespace: Option<&str>,
    reach: Reach,
    mut see: impl FnMut(&Arc<Kind>, Object),
) -> Gaps {
    let mut gaps = Gaps::default();
    let spinner = progress("{spinner} {msg}: {human_pos} objects", None);
    for Listing { name, depth, namespaces } in listings(rules) {
        spinner.set_message(format!("listing {name}"));
        let list = async {
            let Some(kind) = cluster.kind_in_any_version(&name).await? else { return Ok(false) };
            let namespaces: Vec<_> = match only_namespace {
                Some(_) if !kind.namespaced => Vec::new(),
                Some(only) => vec![Some(only)],
                None if !kind.namespaced || namespaces.contains(&None) => vec![None],
                None => namespaces.iter().map(Option::as_deref).collect(),
            };
            let mut each = |object| {
                spinner.inc(1);
                see(&kind, object);
                ControlFlow::<()>::Continue(())
            };
            if reach == Reach::WholeKind && only_namespace.is_none() && namespaces != [None] {
                match cluster.list(&kind, &Query::new(None, depth), &mut each).await {
                    Err(error) if error.is_forbidden() => {}
                    listed => return listed.map(|_| true),
                }
            }
            for namespace in namespaces {
                cluster.list(&kind, &Query::new(namespace, depth), &mut each).await?;
            }
            Ok::<_, ApiError>(true)
        };
        match list.await {
            Ok(true) => {}
            Ok(false) => gaps.absent.push(name),
            // An installation that is confined to namespaces can never find out, and could then never be removed.
            Err(error @ ApiError::MayBeAbsent) => {
                spinner.suspend(|| eprintln!("warning: passing over {name}: {error}"));
                gaps.absent.push(name);
            }
            Err(error) => {
                gaps.unlisted.push(format!("cannot list {name}: {error}"));
                gaps.absent.extend(matches!(error, ApiError::NotServed(_)).then_some(name));
            }
        }
    }
    spinner.finish_and_clear();
    gaps
}

/// Each rule that has something to say about the object, with its step.
pub fn steps<'a>(object: &Object, rules: &[&'a Rule]) -> Vec<(&'a Rule, Step)> {
    rules.iter().copied().zip(lifecycle::steps(object, rules, Instant::now())).collect()
}

fn listings(rules: &[&Rule]) -> impl Iterator<Item = Listing> {
    let mut by_kind = BTreeMap::new();
    for rule in rules {
        for entry in &rule.matches {
            let bounds = entry.bounds();
            let new = || Listing { name: KindName::of(&bounds), depth: Depth::Metadata, namespaces: BTreeSet::new() };
            let listing = by_kind.entry((api_group(&entry.api_version), &entry.kind)).or_insert_with(new);
            listing.namespaces.extend(bounds.namespaces_to_list().into_iter().map(|name| name.map(str::to_owned)));
            if listing.depth == Depth::Metadata && !rule.reads_only_metadata(entry) {
                // A `when` is written for one version.
                (listing.name, listing.depth) = (KindName::of(&bounds), Depth::Full);
            }
        }
    }
    by_kind.into_values()
}
