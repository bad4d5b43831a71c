//! Tables and progress bars for people, and JSON for scripts.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tabwriter::TabWriter;

use crate::text;

#[derive(Args, Clone, Copy)]
pub struct Output {
    /// How the result is written
    #[arg(short, long = "output", value_enum, default_value_t = Format::Text)]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Output {
    pub fn is_json(self) -> bool {
        self.output == Format::Json
    }

    pub fn print<T: Serialize>(self, result: &T, as_text: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        let printed = if self.is_json() {
            text::inert_json(&serde_json::to_string_pretty(result)?) + "\n"
        } else {
            as_text(result)
        };
        // `epilogue status | head` is no failure.
        _ = std::io::stdout().write_all(printed.as_bytes());
        Ok(())
    }
}

pub fn exit_code(is_well: bool) -> ExitCode {
    if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Aligned columns, or nothing if there are no rows. Cells may hold anyone's text.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let lines: Vec<_> = rows.into_iter().map(|row| row.map(text::line).join("\t")).collect();
    if lines.is_empty() {
        return String::new();
    }
    let mut writer = TabWriter::new(Vec::new()).padding(3);
    _ = writeln!(writer, "{}\n{}", header.join("\t"), lines.join("\n"));
    let aligned = writer.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&aligned).lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// The parts that are not empty, each under its heading if it has one, with a blank line between them.
pub fn sections<const N: usize>(parts: [(&str, String); N]) -> String {
    let section =
        |(heading, body): (&str, String)| if heading.is_empty() { body } else { format!("{heading}\n{body}") };
    parts.into_iter().filter(|(_, body)| !body.is_empty()).map(section).collect::<Vec<_>>().join("\n")
}

/// On stderr, and only if that is a terminal.
pub fn progress(template: &str, length: Option<usize>) -> ProgressBar {
    let bar = length.map_or_else(ProgressBar::no_length, |length| ProgressBar::new(length as u64));
    bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}
