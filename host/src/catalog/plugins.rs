//! Compiled plugins by name, each at its last good version.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::listing::{Content, Listing};
use crate::rule::Diagnostic;
use crate::sandbox::{Plugin, Sandbox};
use crate::text;

pub enum Unavailable {
    Missing(String),
    Broken(String),
}

pub struct Plugins {
    sandbox: Arc<Sandbox>,
    bundled_dir: Option<PathBuf>,
    /// A plugin whose file exists, or why it has never loaded.
    by_name: BTreeMap<String, Result<Arc<Plugin>, String>>,
}

impl Plugins {
    pub fn new(sandbox: Arc<Sandbox>, bundled_dir: Option<PathBuf>) -> Self {
        Self { sandbox, bundled_dir, by_name: BTreeMap::new() }
    }

    /// Loads every plugin in the listing, and the bundled ones among `wanted`. Returns the faults.
    pub async fn refresh(&mut self, listing: &Listing, wanted: BTreeSet<&str>) -> Vec<Diagnostic> {
        let mut faults = Vec::new();
        let mut loaded = BTreeMap::new();
        for (file, content) in &listing.plugins {
            let name = file.rsplit_once('.').map_or(file.as_str(), |(name, _)| name);
            loaded.insert(name.to_owned(), self.load(name, file, content, &mut faults).await);
        }
        for name in wanted {
            let bundled = self.bundled_dir.as_ref().map(|directory| directory.join(format!("{name}.wasm")));
            if let Some(path) = bundled.filter(|path| !loaded.contains_key(name) && path.exists()) {
                let plugin = self.load(name, &path.to_string_lossy(), &Content::read_plugin(&path), &mut faults).await;
                loaded.insert(name.to_owned(), plugin);
            }
        }
        self.by_name = loaded;
        faults
    }

    pub fn get(&self, name: &str) -> Result<Arc<Plugin>, Unavailable> {
        match self.by_name.get(name) {
            Some(plugin) => plugin.clone().map_err(Unavailable::Broken),
            None => Err(Unavailable::Missing(format!(
                "there is no {name}.wasm beside the rule, and {}",
                self.not_bundled(name)
            ))),
        }
    }

    async fn load(
        &self,
        name: &str,
        file: &str,
        content: &Result<Content, String>,
        faults: &mut Vec<Diagnostic>,
    ) -> Result<Arc<Plugin>, String> {
        let last_good = self.by_name.get(name).and_then(|plugin| plugin.as_ref().ok());
        let compiled = match (content, last_good) {
            (Ok(content), Some(plugin)) if plugin.digest == content.digest => return Ok(plugin.clone()),
            (Ok(content), _) => self
                .sandbox
                .load(content.bytes.clone(), content.digest.clone())
                .await
                .map_err(|error| format!("{error:#}")),
            (Err(why), _) => Err(why.clone()),
        };
        compiled.map(Arc::new).or_else(|why| {
            let fault = Diagnostic::new(file, None, why);
            faults.push(fault.clone());
            last_good.cloned().ok_or_else(|| format!("its plugin did not load: {fault}"))
        })
    }

    fn not_bundled(&self, name: &str) -> String {
        let Some(directory) = &self.bundled_dir else {
            return "this installation has no bundled plugins; see --bundled-dir".to_owned();
        };
        let bundled = std::fs::read_dir(directory).into_iter().flatten().flatten();
        let bundled: Vec<_> =
            bundled.filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".wasm")?.to_owned())).collect();
        let nearest = text::nearest(name, self.by_name.keys().chain(&bundled).map(String::as_str));
        format!(
            "no bundled plugin has that name{}",
            nearest.map(|nearest| format!("; the nearest is {nearest}")).unwrap_or_default()
        )
    }
}
