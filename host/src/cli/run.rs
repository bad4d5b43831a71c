//! `epilogue run`

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::audit::Audit;
use super::connection::{Connection, namespace};
use super::logging::Logging;
use super::plugin_sources::PluginSources;
use crate::cluster::RateLimit;
use crate::daemon::{self, Settings, Setup};
use crate::rule::{Site, duration};

#[derive(Args)]
pub struct Options {
    /// The rules and plugins; changes take effect without a restart
    #[arg(long, value_name = "DIR")]
    plugin_dir: PathBuf,

    #[command(flatten)]
    plugins: PluginSources,

    /// Also read Rule, RuleClass and NamespaceRule objects; `manifests crds` prints their definitions
    #[arg(long)]
    cluster_rules: bool,
    /// Act only while holding a Lease, so that several replicas can run
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true", action = clap::ArgAction::Set)]
    leader_elect: bool,

    /// Watch only this namespace; may be repeated [default: all]
    #[arg(short, long = "namespace", value_name = "NAMESPACE", value_delimiter = ',', value_parser = namespace)]
    namespaces: Vec<String>,

    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    admin_addr: String,

    /// How often to look for changes that file notifications missed
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration)]
    poll_interval: Duration,

    /// How often to check each watch against a full list
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    resync_interval: Duration,

    /// How long running attempts may go on after SIGTERM [default: 25s, or 1.5s with --leader-elect]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    drain_timeout: Option<Duration>,

    /// The most requests per second to the API server, or 0 for no limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    kube_api_qps: u32,

    /// How many requests may go at once under that limit [default: a second's worth]
    #[arg(long, value_name = "N", requires = "kube_api_qps")]
    kube_api_burst: Option<NonZeroU32>,

    #[command(flatten)]
    audit: Audit,

    #[command(flatten)]
    logging: Logging,

    #[command(flatten)]
    connection: Connection,
}

pub async fn execute(mut options: Options) -> Result<ExitCode> {
    crate::allocator::give_back_at_once();
    options.logging.install();
    options.namespaces.sort();
    options.namespaces.dedup();
    daemon::run(async {
        let rate_limit = NonZeroU32::new(options.kube_api_qps)
            .map(|per_second| RateLimit::new(per_second, options.kube_api_burst.unwrap_or(per_second)));
        let cluster = Arc::new(options.connection.connect().await?.limited_to(rate_limit));
        let site = Site { instance: options.connection.instance, namespaces: options.namespaces };
        let settings = Settings {
            plugin_dir: options.plugin_dir,
            cluster_rules: options.cluster_rules,
            leader_elect: options.leader_elect,
            admin_addr: options.admin_addr,
            poll_interval: options.poll_interval,
            resync_interval: options.resync_interval,
            drain_timeout: options.drain_timeout,
            audit_log: options.audit.start()?,
        };
        Ok(Setup { cluster, loader: options.plugins.gentle_loader()?.for_site(site.clone()), site, settings })
    })
    .await?;
    Ok(ExitCode::SUCCESS)
}
