//! `make demo`: one deletion, told step by step on a real control plane, with each step checked.

use std::fs;

use anyhow::{Result, ensure};
use epilogue_tests::narration::{Kubectl, heading, show};
use epilogue_tests::{Backend, Build, ControlPlane, Host, Reply};
use serde_json::Value;

const DNS_RULE: &str = include_str!("dns-record.yaml");
const SWEEP_RULE: &str = "\
apiVersion: epilogue.dev/v1
kind: Rule
metadata: {name: sweep-settings}
spec:
  match: [{apiVersion: v1, kind: ServiceAccount}]
  plugin: sweep
  config: {label: owner}
  allow:
    kubernetes: [{apiGroups: [''], resources: [configmaps], verbs: [list, delete]}]
";

#[tokio::main]
async fn main() -> Result<()> {
    heading("Starting etcd, kube-apiserver and kube-controller-manager on loopback");
    let plane = ControlPlane::start().await?;
    let kubectl = Kubectl::new(&plane)?;
    let dns = Backend::start().await;
    let rules = plane.folder().join("rules");
    fs::create_dir(&rules)?;

    heading("Starting Epilogue with one rule: when a Service goes, delete its DNS record");
    let rule = DNS_RULE.replace("BACKEND", &dns.url);
    show(&rule);
    fs::write(rules.join("dns-record.yaml"), rule)?;
    let mut host = Host::spawn(&mut Host::run_command(&plane.kubeconfig(), &rules));
    host.ready().await;

    heading("1. A Service that matches gains the finalizer");
    kubectl.tell("create service clusterip shop --tcp 80")?;
    kubectl.tell("label service shop dns=managed")?;
    kubectl.tell_when("get service shop -o jsonpath={.metadata.finalizers}", "epilogue.dev/dns-record").await;

    heading("2. It is deleted while the DNS backend is down, and is held with the reason on it");
    dns.always(Reply::status(503).body("down for maintenance"));
    kubectl.tell("delete service shop --wait=false")?;
    let status = kubectl
        .when(r"get service shop -o jsonpath={.metadata.annotations.status\.epilogue\.dev/dns-record}", "retrying")
        .await;
    show(&format!("Its annotation status.epilogue.dev/dns-record:\n{:#}", status.parse::<Value>()?));
    kubectl.tell_when("events --for service/shop", "down for maintenance").await;

    heading("3. The backend returns, the plugin cleans up, and the Service goes");
    let failed_requests = dns.received().len();
    dns.always(Reply::status(204));
    kubectl.tell("wait --for=delete service/shop --timeout=90s")?;
    let requests = dns.lines();
    ensure!(requests.len() > failed_requests, "the Service went without its cleanup");
    show(&format!("The backend got {} and answered 204.", requests[requests.len() - 1]));

    heading("4. A second rule and its plugin are dropped into the directory, with no restart");
    show(SWEEP_RULE);
    fs::write(rules.join("sweep.wasm"), Build::guest("sweep"))?;
    fs::write(rules.join("sweep-settings.yaml"), SWEEP_RULE)?;
    kubectl.tell("create serviceaccount billing")?;
    kubectl.tell("create configmap billing-settings")?;
    kubectl.tell("label configmap billing-settings owner=billing")?;
    kubectl
        .tell_when("get serviceaccount billing -o jsonpath={.metadata.finalizers}", "epilogue.dev/sweep-settings")
        .await;
    kubectl.tell("delete serviceaccount billing --timeout=90s")?;
    ensure!(
        kubectl.run("get configmap billing-settings --ignore-not-found")?.is_empty(),
        "the ConfigMap was left behind"
    );
    show("The ConfigMap billing-settings went with it.");

    heading("Stopping everything");
    host.terminate();
    ensure!(host.exit().await.success(), "the host did not stop cleanly");
    drop(plane);
    show("Every step checked out. `make dev` leaves this set-up running for you.");
    Ok(())
}
