//! The log, on stderr.

use std::io::IsTerminal;

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

#[derive(Args)]
pub struct Logging {
    /// How log lines are written
    #[arg(long, value_enum, default_value_t = Format::Text)]
    log_format: Format,

    /// error, warn, info or debug; RUST_LOG, if set, overrides it
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// At their finer levels these libraries print headers, URLs or values.
const SEE_CREDENTIALS: [&str; 5] = ["aws_sigv4", "h2", "mysql_async", "reqwest", "tokio_postgres"];

impl Logging {
    pub fn install(&self) {
        // kube logs every failed request as an error, and we report each with its context anyway.
        let ours =
            || EnvFilter::new(format!("warn,kube_client::client::builder=off,epilogue={0},plugin={0}", self.log_level));
        let mut filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| ours());
        for library in SEE_CREDENTIALS.iter().filter_map(|name| format!("{name}=off").parse().ok()) {
            filter = filter.add_directive(library);
        }
        // It would report a failed write with `eprintln!`, which panics when stderr is the trouble.
        let log =
            tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
        let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        match self.log_format {
            Format::Text => log.with_ansi(colour).with_target(false).init(),
            Format::Json => log.json().flatten_event(true).with_current_span(false).init(),
        }
    }
}
