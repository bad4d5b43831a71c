//! How the demos tell what they do.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{ControlPlane, find, until};

pub fn heading(text: &str) {
    println!("\n== {text}\n");
}

pub fn show(text: &str) {
    text.lines().for_each(|line| println!("   {line}"));
}

pub struct Kubectl {
    program: PathBuf,
    folder: PathBuf,
}

impl Kubectl {
    pub fn new(plane: &ControlPlane) -> Result<Self> {
        Ok(Self { program: find("kubectl")?, folder: plane.folder().to_owned() })
    }

    pub fn run(&self, arguments: &str) -> Result<String> {
        let mut command = Command::new(&self.program);
        command.env_clear().env("HOME", &self.folder).env("KUBECONFIG", self.folder.join("kubeconfig"));
        let output = command.args(arguments.split(' ')).output()?;
        ensure!(output.status.success(), "kubectl {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    pub fn tell(&self, arguments: &str) -> Result<()> {
        show(&format!("$ kubectl {arguments}"));
        self.run(arguments).map(|output| show(&output))
    }

    /// Repeats a command until its output has `expected` in it.
    pub async fn when(&self, arguments: &str, expected: &str) -> String {
        until(&format!("kubectl {arguments} shows {expected}"), async || {
            self.run(arguments).ok().filter(|output| output.contains(expected))
        })
        .await
    }

    pub async fn tell_when(&self, arguments: &str, expected: &str) {
        show(&format!("$ kubectl {arguments}\n{}", self.when(arguments, expected).await));
    }
}
