//! Runs the commands, as an administrator would.

use std::process::Command;

use serde_json::Value;

use crate::{Host, Scene, until};

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub async fn from(command: Command) -> Self {
        let output = tokio::process::Command::from(command).kill_on_drop(true).output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub fn json(&self) -> Value {
        self.stdout.parse().unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    /// Checks the exit code, and that the output has each text, whatever the spacing.
    #[track_caller]
    pub fn says(&self, code: i32, texts: &[&str]) -> &Self {
        let words = format!("{} {}", self.stdout, self.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
        let missing: Vec<_> = texts.iter().filter(|text| !words.contains(**text)).collect();
        assert!(
            self.code == code && missing.is_empty(),
            "exit {}; missing {missing:?} in\n{}{}",
            self.code,
            self.stdout,
            self.stderr
        );
        self
    }
}

impl Scene {
    /// In the arguments, which are split at spaces, `NS` is the scene's namespace.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Host::command();
        command.env("KUBECONFIG", self.command_kubeconfig()).env("EPILOGUE_HOST_NAMESPACE", &self.host_namespace);
        command.args(arguments.split(' ').map(|word| if word == "NS" { &self.namespace } else { word }));
        command
    }

    pub async fn epilogue(&self, arguments: &str) -> Ran {
        Ran::from(self.command(arguments)).await
    }

    /// Waits until `epilogue status -o json` fits.
    pub async fn status(&self, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
        until(&format!("the status shows {what}"), async || {
            let status = self.epilogue("status -o json").await.stdout.parse().ok().filter(&fits);
            if status.is_none() {
                // Each try starts a process.
                tokio::time::sleep(std::time::Duration::from_millis(250)).await;
            }
            status
        })
        .await
    }

    /// Waits until `epilogue status` has a problem with this text, and checks that it then exits 1.
    pub async fn problem(&self, text: &str) -> Value {
        let has_it = |status: &Value| {
            status["problems"].as_array().unwrap().iter().any(|one| one.as_str().unwrap().contains(text))
        };
        let status = self.status(text, has_it).await;
        assert_eq!(status["needsAPerson"], true);
        status
    }

    pub async fn all_is_well(&self) {
        self.status("that all is well", |status| status["needsAPerson"] == false).await;
    }

    pub fn ledger_path(&self) -> String {
        format!("/api/v1/namespaces/{}/configmaps/epilogue-ledger", self.host_namespace)
    }

    /// Waits until the stored ledger fits.
    pub async fn ledger(&self, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
        let read = async || self.api.get(&self.ledger_path()).await?["data"]["ledger.json"].as_str()?.parse().ok();
        until(&format!("the ledger shows {what}"), async || read().await.filter(&fits)).await
    }
}
