//! Many teams' rules in one host, and what one team can do to another's deletions.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use epilogue_tests::{Gate, Reply, repository_file};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::PEAK;
use super::single::latencies;
use crate::arena::{Arena, Phase, TEAM_FINALIZER, until};
use crate::contender::Contender::Epilogue;
use crate::contender::Running;
use crate::results::{Results, median, percentile};
use crate::{Options, usage};

pub const MANY: &str = "1000 NamespaceRules in 500 namespaces";
pub const WATCHES: &str = "watches of the kind";
pub const PLUGINS: &str = "plugins compiled";
pub const SLOWEST_READY: &str = "slowest s until a new rule is Ready";
pub const LISTS: &str = "lists for each edit";
pub const CALM: &str = "A team's single deletions, beside a harmless neighbour";
pub const NEIGHBOURS: [&str; 3] = [
    "A team's single deletions, beside a neighbour with 200 rules",
    "A team's single deletions, beside a neighbour with costly CEL",
    "A team's single deletions, beside a neighbour whose backend hangs",
];

const GROUP: &str = "/apis/epilogue.dev/v1";

struct Teams {
    arena: Arena,
    backend: epilogue_tests::Backend,
}

pub async fn run(options: &Options, results: &mut Results) -> Result<()> {
    for _ in options.rounds(3) {
        let teams = Teams::start().await?;
        let arena = &teams.arena;
        let namespaces = futures::stream::iter(0..options.count(500)).map(async |number| {
            let namespace = format!("team-{number}");
            teams.namespace(&namespace).await?;
            for name in ["one", "two"] {
                teams.rule(&namespace, name, json!({"labelSelector": name}), 1).await?;
                teams.target(&namespace, name, name).await?;
            }
            anyhow::Ok(())
        });
        namespaces.buffer_unordered(8).try_collect::<()>().await?;
        teams.rule("bench", "bench", json!({}), 1).await?;
        arena.seed(&arena.mould_of(Phase::Protected, TEAM_FINALIZER, json!({})).await?, 0..2000).await?;

        let (watches, started) = (arena.watches("configmaps").await?, Instant::now());
        let host = Running::host_with(arena, &["--cluster-rules"])?;
        host.sees_through(teams.all_ready(&format!("{GROUP}/namespacerules"), Duration::from_millis(500))).await?;
        let start = ("s until all are Ready", started.elapsed().as_secs_f64());
        // The ledger is a ConfigMap too.
        let watches = (WATCHES, arena.watches("configmaps").await? - watches - 1.0);
        let cache = std::fs::read_dir(arena.plane.folder().join("cache"))?.flatten();
        let plugins = cache.filter_map(|folder| std::fs::read_dir(folder.path()).ok()).flatten().count();
        let [ready, slowest, lists] = host.sees_through(teams.edit(options.count(20))).await?;
        let measured = [
            start,
            watches,
            (PLUGINS, plugins as f64),
            ("s until a new rule is Ready", ready),
            (SLOWEST_READY, slowest),
            (LISTS, lists),
        ];
        results.add(MANY, Epilogue, &[&measured[..], &[(PEAK, usage::peak(&host.process)?)]].concat());

        let mut numbers = 0..;
        host.sees_through(arena.delete_singly(numbers.by_ref().take(20))).await?;
        for (index, case) in [CALM].into_iter().chain(NEIGHBOURS).enumerate() {
            let (neighbour, is_measuring) = (format!("neighbour-{index}"), Cell::new(true));
            teams.settle_in(&neighbour, index).await?;
            let deletions = async {
                let times = arena.delete_singly(numbers.by_ref().take(options.count(400))).await;
                is_measuring.set(false);
                times
            };
            let (times, ()) = tokio::try_join!(deletions, teams.keep_busy(&neighbour, index, &is_measuring))?;
            results.add(case, Epilogue, &latencies(&times));
            // A backlog of CEL would go on into the next case.
            arena.api.call("DELETE", &format!("{GROUP}/namespaces/{neighbour}/namespacerules"), None).await?;
            arena.come_to_rest().await?;
        }
    }
    Ok(())
}

impl Teams {
    async fn start() -> Result<Self> {
        let teams = Self { arena: Arena::start().await?, backend: epilogue_tests::Backend::start().await };
        let never = Gate::default();
        teams.backend.answer(move |request| match request.path.starts_with("/neighbour-3/") {
            true => Reply::status(204).behind(&never),
            false => Reply::status(204),
        });
        for crd in serde_saphyr::from_multiple::<Value>(&repository_file("deploy/chart/files/crds.yaml"))? {
            teams.arena.api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", Some(&crd)).await?;
        }
        let grant = json!({"url": format!("{}/{{{{ object.metadata.namespace }}}}/", teams.backend.url), "methods": ["DELETE"]});
        let spec = json!({
            "namespaces": ["*"], "kinds": [{"apiVersion": "v1", "kind": "ConfigMap"}], "plugin": "http-call",
            "allow": {"http": [grant]}, "limits": {"concurrency": 8}, "maxRules": 100,
        });
        let class =
            json!({"apiVersion": "epilogue.dev/v1", "kind": "RuleClass", "metadata": {"name": "dns"}, "spec": spec});
        let create =
            async || Ok(teams.arena.api.call("POST", &format!("{GROUP}/ruleclasses"), Some(&class)).await.is_ok());
        until("the CRDs are served", Duration::from_millis(100), create).await?;
        teams.arena.come_to_rest().await?;
        Ok(teams)
    }

    async fn namespace(&self, name: &str) -> Result<()> {
        self.arena.api.call("POST", "/api/v1/namespaces", Some(&json!({"metadata": {"name": name}}))).await.map(drop)
    }

    /// Applies a rule that has this match entry so many times, and returns its path.
    async fn rule(&self, namespace: &str, name: &str, mut entry: Value, times: usize) -> Result<String> {
        (entry["apiVersion"], entry["kind"]) = (json!("v1"), json!("ConfigMap"));
        let config = json!({"method": "DELETE", "url": format!("{}/{namespace}/{{{{ object.metadata.name }}}}", self.backend.url)});
        let spec = json!({"class": "dns", "match": vec![entry; times], "config": config});
        let rule =
            json!({"apiVersion": "epilogue.dev/v1", "kind": "NamespaceRule", "metadata": {"name": name}, "spec": spec});
        let path = format!("{GROUP}/namespaces/{namespace}/namespacerules/{name}");
        self.arena.api.call("PATCH", &format!("{path}?fieldManager=bench"), Some(&rule)).await?;
        Ok(path)
    }

    async fn target(&self, namespace: &str, name: &str, label: &str) -> Result<String> {
        let (collection, object) = (
            format!("/api/v1/namespaces/{namespace}/configmaps"),
            json!({"metadata": {"name": name, "labels": {label: ""}}}),
        );
        self.arena.api.call("POST", &collection, Some(&object)).await?;
        Ok(format!("{collection}/{name}"))
    }

    /// For one rule, or a list of them.
    async fn all_ready(&self, path: &str, pause: Duration) -> Result<()> {
        let is_ready = |rule: &Value| {
            rule["status"]["observedGeneration"] == rule["metadata"]["generation"]
                && rule["status"]["conditions"][0]["status"] == "True"
        };
        let are_ready = async || {
            let reply = self.arena.api.get(path).await.context("it is gone")?;
            Ok(reply["items"].as_array().map_or(is_ready(&reply), |all| all.iter().all(is_ready)))
        };
        until("the rules are ready", pause, are_ready).await
    }

    /// The median and the longest time until a new rule is Ready, and the lists for each edit of one.
    async fn edit(&self, count: usize) -> Result<[f64; 3]> {
        let (mut seconds, mut lists) = (Vec::new(), Vec::new());
        self.arena.come_to_rest().await?;
        for namespace in (0..count).map(|number| format!("team-{number}")) {
            let started = Instant::now();
            self.all_ready(
                &self.rule(&namespace, "new", json!({"labelSelector": "a"}), 1).await?,
                Duration::from_millis(10),
            )
            .await?;
            seconds.push(started.elapsed().as_secs_f64());

            let before = self.arena.requests("configmaps", &["LIST"]).await?;
            self.all_ready(
                &self.rule(&namespace, "new", json!({"labelSelector": "b"}), 1).await?,
                Duration::from_millis(10),
            )
            .await?;
            lists.push(self.arena.requests("configmaps", &["LIST"]).await? - before);
        }
        Ok([median(&seconds), percentile(&seconds, 1.0), median(&lists)])
    }

    /// Gives the neighbour the rules of its case.
    async fn settle_in(&self, namespace: &str, case: usize) -> Result<()> {
        self.namespace(namespace).await?;
        let list = json!(Vec::from_iter(0..35));
        let costly = json!({"when": format!("{list}.exists(a, {list}.exists(b, {list}.exists(c, false)))")});
        let (rules, entry, times) = match case {
            1 => (200, json!({"labelSelector": "none"}), 8),
            2 => (20, costly, 8),
            _ => (0, Value::Null, 0),
        };
        self.all_ready(&self.rule(namespace, "bench", json!({}), 1).await?, Duration::from_millis(10)).await?;
        for number in 1..rules {
            self.rule(namespace, &format!("more-{number}"), entry.clone(), times).await?;
        }
        self.arena.come_to_rest().await
    }

    /// Every neighbour asks the same of the API server: ten objects a second come and go, and one rule is edited.
    async fn keep_busy(&self, namespace: &str, case: usize, is_measuring: &Cell<bool>) -> Result<()> {
        let (mut ticks, mut last) = (tokio::time::interval(Duration::from_millis(100)), None);
        for number in (0..).take_while(|_| is_measuring.get()) {
            ticks.tick().await;
            if let Some(earlier) = last.replace(self.target(namespace, &format!("busy-{number}"), "busy").await?) {
                self.arena.api.call("DELETE", &earlier, None).await?;
            }
            if number % 10 == 0 {
                self.rule(namespace, "bench", json!({"labelSelector": format!("!edit-{case}-{number}")}), 1).await?;
            }
        }
        Ok(())
    }
}
