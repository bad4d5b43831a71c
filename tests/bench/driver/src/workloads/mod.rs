//! What is measured. Each round has a control plane of its own.

pub mod backlog;
pub mod bucket;
pub mod call;
pub mod held;
pub mod memory;
pub mod owners;
pub mod reload;
pub mod restart;
pub mod single;
pub mod teams;

use anyhow::Result;
use clap::ValueEnum;

use crate::Options;
use crate::results::Results;

#[derive(Clone, Copy, ValueEnum)]
pub enum Workload {
    /// A fresh instance and a call
    Call,
    /// 2,000 deletions
    Delete,
    /// 20,000 deletions
    DeleteMany,
    /// Adding the finalizer to objects that exist
    Protect,
    /// Single deletions on an idle cluster
    Single,
    /// A start and a relist among 10,000 and 100,000 protected objects
    Restart,
    /// A start, the periodic check and a relist among 1,000,000 protected objects; needs 12 GiB
    Million,
    /// A start among 100,000 unprotected objects and 100 deleting ones
    Priority,
    /// Memory with every bundled plugin loaded
    Idle,
    /// Memory among large objects
    Large,
    /// A changed plugin, during deletions
    Reload,
    /// Memory over 200 reloads and 100,000 attempts
    Soak,
    /// A healthy rule beside 10,000 held objects
    Held,
    /// Emptying buckets of 10,000 and 100,000 keys
    Bucket,
    /// 2,000 deletions among 20,000 owners of a resource.id
    Owners,
    /// 1,000 NamespaceRules in 500 namespaces, and a team beside one that misbehaves
    Teams,
}

impl Workload {
    pub async fn run(self, options: &Options, results: &mut Results) -> Result<()> {
        match self {
            Self::Call => call::run(options, results),
            Self::Delete => backlog::delete(options, results, backlog::FEW, 5).await,
            Self::DeleteMany => backlog::delete(options, results, backlog::MANY, 3).await,
            Self::Protect => backlog::protect(options, results).await,
            Self::Single => single::run(options, results).await,
            Self::Restart => restart::among_protected(options, results).await,
            Self::Million => restart::among_a_million(options, results).await,
            Self::Priority => restart::among_unprotected(options, results).await,
            Self::Idle => memory::idle(options, results).await,
            Self::Large => memory::large(options, results).await,
            Self::Reload => reload::during_deletions(options, results).await,
            Self::Soak => reload::soak(options, results).await,
            Self::Owners => owners::run(options, results).await,
            Self::Teams => teams::run(options, results).await,
            Self::Held => held::run(options, results).await,
            Self::Bucket => bucket::run(options, results).await,
        }
    }
}

pub const PEAK: &str = "peak MiB";
pub const P50: &str = "p50 ms";
pub const P99: &str = "p99 ms";
