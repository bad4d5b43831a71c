//! The flag that names the audit log.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::audit::{AuditLog, STDOUT};

#[derive(Args)]
pub struct Audit {
    /// Append a JSON line to this file, or to stdout for -, for each object that leaves a rule's care
    #[arg(long, value_name = "FILE", env = "EPILOGUE_AUDIT_LOG")]
    audit_log: Option<PathBuf>,
}

impl Audit {
    pub fn is_stdout(&self) -> bool {
        self.audit_log.as_deref() == Some(STDOUT.as_ref())
    }

    pub fn start(&self) -> Result<Option<AuditLog>> {
        Ok(self.audit_log.clone().map(AuditLog::start).transpose()?)
    }
}
