//! The flags that say where plugins come from.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;

use crate::catalog::{Catalog, Listing, LoadReport, Loader};
use crate::oci::Puller;
use crate::rule::{RuleObject, Site};
use crate::sandbox::Sandbox;
use crate::sandbox::compiler::Effort;

#[derive(Args)]
pub struct PluginSources {
    /// Where the bundled plugins are [default: ../share/epilogue/plugins, from the binary's folder; else the copies in the binary]
    #[arg(long, value_name = "DIR", env = "EPILOGUE_BUNDLED_DIR")]
    bundled_dir: Option<PathBuf>,

    /// Where compiled and pulled plugins are kept, up to 512Mi and 256Mi [default: epilogue in XDG_CACHE_HOME or ~/.cache]
    #[arg(long, value_name = "DIR", env = "EPILOGUE_CACHE_DIR")]
    cache_dir: Option<PathBuf>,

    /// A registry to reach without TLS, as is done on loopback; may be repeated
    #[arg(long, value_name = "HOST:PORT")]
    pub plain_http_registry: Vec<String>,
}

impl PluginSources {
    fn cache_dir(&self) -> Option<PathBuf> {
        let folder = |variable| std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let users = || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
        self.cache_dir.clone().or_else(|| Some(users()?.join("epilogue")))
    }

    pub fn sandbox(&self) -> Result<Arc<Sandbox>> {
        self.sandbox_with(Effort::Full)
    }

    /// `namespace` is for the NamespaceRules that name none. `objects` count as far as the files do not replace them.
    pub async fn load(
        &self,
        listing: &Listing,
        site: Site,
        namespace: Option<&str>,
        objects: &[Arc<RuleObject>],
    ) -> Result<(Arc<Catalog>, LoadReport)> {
        Ok(self.loader()?.for_site(site).load(&listing.documents(), &listing.plugins, namespace, objects).await)
    }

    /// For a command, which someone waits for.
    pub fn loader(&self) -> Result<Loader> {
        self.loader_with(Effort::Full)
    }

    /// For the controller, which has other work to do while a plugin compiles.
    pub fn gentle_loader(&self) -> Result<Loader> {
        self.loader_with(Effort::Gentle)
    }

    fn sandbox_with(&self, effort: Effort) -> Result<Arc<Sandbox>> {
        Sandbox::new(self.cache_dir().as_deref(), effort).map(Arc::new)
    }

    fn loader_with(&self, effort: Effort) -> Result<Loader> {
        if let Some(directory) = &self.bundled_dir {
            ensure!(directory.is_dir(), "--bundled-dir {} is not a directory", directory.display());
        }
        let beside_binary = || {
            let binary = std::env::current_exe().and_then(std::fs::canonicalize).ok()?;
            Some(binary.parent()?.parent()?.join("share/epilogue/plugins")).filter(|directory| directory.is_dir())
        };
        let puller = Puller::new(self.cache_dir().as_deref(), self.plain_http_registry.clone());
        Ok(Loader::new(self.sandbox_with(effort)?, self.bundled_dir.clone().or_else(beside_binary), puller))
    }
}
