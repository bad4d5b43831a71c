//! How far a compilation is. The compiler's process writes a byte to its stderr as it starts and for each
//! hundredth of the functions, and the command that waits for it draws a bar.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;

const TICK: u8 = 0x06;
const STEPS: usize = 100;
const TEMPLATE: &str = "Compiling a plugin of {msg} MB {wide_bar} {percent:>3}% {elapsed}";

#[derive(Debug)]
pub struct Reporter {
    functions: usize,
    counted: AtomicUsize,
}

impl Reporter {
    pub fn start(functions: usize) -> Self {
        tick(1);
        Self { functions: functions.max(1), counted: AtomicUsize::new(0) }
    }

    /// The compiler adds functions of its own, so this may be called more often than was announced.
    pub fn count_function(&self) {
        let step = |counted: usize| counted.min(self.functions) * STEPS / self.functions;
        let before = self.counted.fetch_add(1, Ordering::Relaxed);
        tick(step(before + 1) - step(before));
    }
}

fn tick(times: usize) {
    (0..times).for_each(|_| _ = io::stderr().write_all(&[TICK]));
}

/// Follows the ticks, if there are any, and returns the text that comes after them.
pub async fn show(reports: ChildStderr, wasm_bytes: usize) -> io::Result<String> {
    let (mut reports, mut bar) = (BufReader::new(reports), None::<ProgressBar>);
    while reports.fill_buf().await?.first() == Some(&TICK) {
        reports.consume(1);
        match &bar {
            Some(bar) => advance(bar),
            None => bar = Some(new_bar(wasm_bytes)),
        }
    }
    let mut said = Vec::new();
    reports.read_to_end(&mut said).await?;
    Ok(String::from_utf8_lossy(&said).into_owned())
}

fn advance(bar: &ProgressBar) {
    bar.inc(1);
    // Frames are skipped when they come fast, and this one stays up while the code is linked.
    if Some(bar.position()) == bar.length() {
        bar.force_draw();
    }
}

/// It is hidden unless stderr is a terminal.
fn new_bar(wasm_bytes: usize) -> ProgressBar {
    let style = ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(STEPS as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.set_message(format!("{:.0}", wasm_bytes as f64 / 1e6));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}
