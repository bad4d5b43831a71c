//! `make demo-preview`: a namespace takes its bucket and its database along, on real servers.

use std::fs;

use anyhow::{Result, ensure};
use epilogue_tests::narration::{Kubectl, heading, show};
use epilogue_tests::servers::{Database, Engine, Minio};
use epilogue_tests::{ControlPlane, Host, documented_rule};
use serde_json::json;

const PREVIEWS: [&str; 2] = ["pr-7", "pr-70"];

#[tokio::main]
async fn main() -> Result<()> {
    heading("Starting a control plane, MinIO and PostgreSQL on loopback");
    let (plane, minio, database) =
        tokio::join!(ControlPlane::start(), Minio::start(&[]), Database::start(Engine::Postgres));
    let plane = plane?;
    let kubectl = Kubectl::new(&plane)?;
    let secret = json!({"metadata": {"name": "postgres"}, "stringData": {"password": Database::PASSWORD}});
    plane.api().await.call("POST", "/api/v1/namespaces/default/secrets", Some(&secret)).await?;

    heading("Starting Epilogue with the README's rule, and one for the database");
    let (rules, authority) = (plane.folder().join("rules"), plane.folder().join("authority.pem"));
    let written = [&documented_rule("README.md", "bucket"), include_str!("database.yaml")].join("---\n");
    let local = written
        .replace("https://s3.eu-west-1.amazonaws.com", &minio.url)
        .replace("postgres.example.com:5432", &database.address());
    ensure!(!local.contains("https://") && !local.contains("example.com:"), "the rules would leave this machine");
    show(&local);
    fs::create_dir(&rules)?;
    fs::write(rules.join("previews.yaml"), local)?;
    fs::write(&authority, database.authority.pem())?;
    let mut command = Host::run_command(&plane.kubeconfig(), &rules);
    command.env("AWS_ACCESS_KEY_ID", Minio::KEY_ID).env("AWS_SECRET_ACCESS_KEY", Minio::SECRET_KEY);
    let mut host = Host::spawn(command.env("SSL_CERT_FILE", authority));
    host.ready().await;

    heading("1. Two previews each get a namespace, a bucket with 2,500 objects, and a database");
    for name in PREVIEWS {
        kubectl.tell(&format!("create namespace {name}"))?;
        kubectl.tell(&format!("label namespace {name} example.com/preview=yes"))?;
        minio.make_versioned_bucket(&format!("acme-{name}")).await;
        minio.fill(&format!("acme-{name}"), 2500).await;
        database.sql(&format!("CREATE DATABASE \"{name}_preview\"")).await;
    }
    kubectl.tell_when("get namespace pr-7 -o jsonpath={.metadata.finalizers}", "epilogue.dev/database").await;
    ensure!(take_stock(&minio, &database).await == ["acme-pr-7", "acme-pr-70", "pr-7_preview", "pr-70_preview"]);

    heading("2. One namespace is deleted, and only its bucket and its database go with it");
    kubectl.tell("delete namespace pr-7 --timeout=90s")?;
    let line = host.logs("deleted acme-pr-7,").await;
    show(&format!("The host's log: {}", &line[line.find("deleted acme").unwrap_or_default()..].trim_end_matches('"')));
    ensure!(take_stock(&minio, &database).await == ["acme-pr-70", "pr-70_preview"], "the wrong things are left");

    heading("Stopping everything");
    host.terminate();
    ensure!(host.exit().await.success(), "the host did not stop cleanly");
    show("Every step checked out. docs/recipes.md has rules for other backends.");
    Ok(())
}

/// The previews' buckets, and then their databases.
async fn take_stock(minio: &Minio, database: &Database) -> Vec<String> {
    let buckets = Minio::texts(&minio.ok("GET", "/", &[], "").await, "Name");
    let databases = database.sql("SELECT datname FROM pg_database WHERE datname LIKE 'pr-%' ORDER BY oid").await;
    show(&format!("Buckets:   {}\nDatabases: {}", buckets.join(", "), databases.join(", ")));
    [buckets, databases].concat()
}
