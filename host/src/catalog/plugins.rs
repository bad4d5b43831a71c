//! Compiled plugins by name, each at its last good version.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, ready};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::bundle::Bundle;
use super::listing::{Content, MAX_PLUGIN_BYTES, PluginFiles};
use super::slot::{Slot, Source};
use crate::document::Diagnostic;
use crate::oci::{self, Puller};
use crate::rule::address;
use crate::sandbox::{Plugin, Sandbox, compiler};
use crate::text;

/// A small file can still be slow to compile. After this it goes on in the background.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Which plugins a load waits for.
#[derive(Clone, Copy, PartialEq)]
pub enum WaitFor {
    Everything,
    /// Slow sources stay in the background. `try_again` is for versions that have failed before.
    QuickSources {
        try_again: bool,
    },
}

#[derive(Clone, PartialEq)]
pub enum Unavailable {
    Missing(String),
    Broken(String),
    Awaited,
}

pub struct Plugins {
    sandbox: Arc<Sandbox>,
    bundle: Bundle,
    puller: Puller,
    by_name: BTreeMap<String, Slot>,
}

impl Plugins {
    pub fn new(sandbox: Arc<Sandbox>, bundled_dir: Option<PathBuf>, puller: Puller) -> Self {
        Self { sandbox, bundle: bundled_dir.map_or(Bundle::BuiltIn, Bundle::Folder), puller, by_name: BTreeMap::new() }
    }

    /// Loads every plugin among the files, and the others among `wanted`. Returns the faults.
    pub async fn refresh(&mut self, files: &PluginFiles, wanted: BTreeSet<&str>, wait_for: WaitFor) -> Vec<Diagnostic> {
        let sources = self.sources(files, wanted);
        self.by_name.retain(|name, _| sources.contains_key(name));
        for (name, source) in sources {
            self.by_name.entry(name).or_default().want(source, wait_for != WaitFor::QuickSources { try_again: false });
        }
        let slots = self.by_name.values_mut();
        if wait_for == WaitFor::Everything {
            join_all(slots.map(Slot::settle)).await;
        } else {
            let quick = join_all(slots.filter(|slot| !slot.is_slow).map(Slot::settle));
            if tokio::time::timeout(LONGEST_WAIT, quick).await.is_err() {
                self.by_name.values_mut().for_each(|slot| slot.is_slow |= slot.is_busy());
            }
        }
        self.by_name.values().filter_map(Slot::fault).collect()
    }

    /// Never ends while nothing is on its way.
    pub async fn arrival(&mut self) {
        let busy = self.by_name.values_mut().filter(|slot| slot.is_busy());
        if busy.map(Slot::settle).collect::<FuturesUnordered<_>>().next().await.is_none() {
            std::future::pending().await
        }
    }

    pub fn get(&self, name: &str) -> Result<Arc<Plugin>, Unavailable> {
        let Some(slot) = self.by_name.get(name) else {
            let why = format!("there is no {name}.wasm beside the rule, and {}", self.not_bundled(name));
            return Err(Unavailable::Missing(why));
        };
        match (&slot.last_good, slot.fault()) {
            (Some(plugin), _) if !slot.is_awaited() => Ok(plugin.clone()),
            (_, Some(fault)) => Err(Unavailable::Broken(format!("its plugin did not load: {fault}"))),
            (_, None) => Err(Unavailable::Awaited),
        }
    }

    pub fn loaded(&self) -> BTreeMap<String, Arc<Plugin>> {
        self.by_name.iter().filter_map(|(name, slot)| Some((name.clone(), slot.last_good.clone()?))).collect()
    }

    pub fn awaited(&self) -> Vec<String> {
        self.by_name.iter().filter(|(_, slot)| slot.is_awaited()).map(|(name, _)| name.clone()).collect()
    }

    pub fn bundled(&self) -> Vec<String> {
        self.bundle.names()
    }

    fn sources(&self, files: &PluginFiles, wanted: BTreeSet<&str>) -> BTreeMap<String, Source> {
        let mut sources = BTreeMap::new();
        for (file, content) in files {
            let name = file.rsplit_once('.').map_or(file.as_str(), |(name, _)| name);
            sources.insert(name.to_owned(), self.file_source(file, content));
        }
        for name in wanted {
            if let Ok(reference) = address::parse(name) {
                sources.insert(name.to_owned(), self.registry_source(name, reference.digest()));
                continue;
            }
            if !sources.contains_key(name)
                && let Some((origin, content)) = self.bundle.read(name)
            {
                sources.insert(name.to_owned(), self.file_source(&origin, &content));
            }
        }
        sources
    }

    fn file_source(&self, file: &str, content: &Result<Content, String>) -> Source {
        let origin = file.to_owned();
        match content {
            Ok(Content { bytes, digest }) => {
                let (version, is_slow) = (digest.clone(), compiler::is_large(bytes));
                let (sandbox, bytes, digest) = (self.sandbox.clone(), bytes.clone(), digest.clone());
                let load = async move { sandbox.load(bytes, digest).await.map_err(|error| format!("{error:#}")) };
                Source { origin, version, is_slow, obtain: load.boxed() }
            }
            Err(why) => {
                Source { origin, version: why.clone(), is_slow: false, obtain: ready(Err(why.clone())).boxed() }
            }
        }
    }

    /// The plugin is known by the digest in the rule, which is its manifest's.
    fn registry_source(&self, address: &str, digest: Option<&str>) -> Source {
        let (origin, version) = (address.to_owned(), digest.unwrap_or(address).to_owned());
        let (sandbox, puller, address, digest) =
            (self.sandbox.clone(), self.puller.clone(), origin.clone(), version.clone());
        let load = async move {
            let bytes = puller.pull(&address, MAX_PLUGIN_BYTES).await?;
            let loaded = sandbox.load(bytes.clone(), oci::digest_of(&bytes)).await;
            let mut plugin = loaded.map_err(|error| format!("{error:#}"))?;
            plugin.digest = digest;
            Ok(plugin)
        };
        Source { origin, version, is_slow: true, obtain: load.boxed() }
    }

    fn not_bundled(&self, name: &str) -> String {
        let bundled = self.bundled();
        let hint = text::nearest_hint(name, self.by_name.keys().chain(&bundled).map(String::as_str));
        format!("no bundled plugin has that name{hint}")
    }
}
