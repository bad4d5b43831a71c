//! The rules of `docs/recipes.md`, as they are written but for their addresses, under the RBAC that is printed for them.

use std::collections::BTreeSet;
use std::process::Command;

use epilogue_tests::servers::{Database, Engine, Minio, OAuth2Server, PowerDns, Vault};
use epilogue_tests::{Host, documented_rule, finalizers, repository_file};
use serde_json::{Value, json};

use super::for_each::{gitea_with_labels, label_names};
use crate::install::admin::{Admin, documents, items, manifests, run, text};

const PAGE: &str = "docs/recipes.md";
const PREVIEW: &str = "/api/v1/namespaces/pr-7";

struct Cluster {
    admin: Admin,
    host: Command,
}

impl Cluster {
    async fn new(recipe: &str, addresses: &[(&str, &str)]) -> Self {
        let (admin, written) = (Admin::of_new_cluster().await, documented_rule(PAGE, recipe));
        let rule = addresses.iter().fold(written, |rule, (written, local)| rule.replace(written, local));
        assert!(!rule.contains("https://") && !rule.contains(".example.com:"), "it would leave this machine:\n{rule}");
        let rules = admin.folder.path().join("rules");
        std::fs::create_dir(&rules).unwrap();
        std::fs::write(rules.join("rule.yaml"), rule).unwrap();
        admin.run("kubectl create namespace epilogue").await;
        admin.apply(&run(manifests("rbac", &rules), "").await).await;
        Self { host: admin.confined_host("epilogue", &rules).await, admin }
    }

    async fn secret(&self, namespace: &str, name: &str, data: Value) {
        let secret = json!({"metadata": {"name": name}, "stringData": data});
        self.admin.api.call("POST", &format!("/api/v1/namespaces/{namespace}/secrets"), Some(&secret)).await.unwrap();
    }

    /// Makes the database's authority the system's.
    fn trust(&mut self, database: &Database) {
        let file = self.admin.folder.path().join("system.pem");
        std::fs::write(&file, database.authority.pem()).unwrap();
        self.host.env("SSL_CERT_FILE", file);
    }

    async fn start(&mut self, paths: &[&str]) -> Host {
        let host = Host::spawn(&mut self.host);
        for path in paths {
            self.admin
                .wait(path, "is protected", |object| {
                    finalizers(object).iter().any(|name| name.contains("epilogue.dev/"))
                })
                .await;
        }
        host
    }

    async fn delete(&mut self, path: &str) {
        let host = self.start(&[path]).await;
        self.admin.api.call("DELETE", path, None).await.unwrap();
        self.admin.gone(path).await;
        assert_eq!([host.lines("lacks permission"), host.lines("any 404"), host.lines("stalled")].concat(), [""; 0]);
    }

    async fn delete_preview(&mut self) {
        self.admin.run("kubectl create namespace pr-7").await;
        self.admin.run("kubectl label namespace pr-7 example.com/preview=yes").await;
        self.delete(PREVIEW).await;
    }
}

#[test]
fn each_recipe_has_a_test_and_the_plugins_examples_are_recipes() {
    let (page, tests) = (repository_file(PAGE), include_str!("recipes.rs"));
    let blocks = page.split("```").filter_map(|block| block.strip_prefix("yaml\n"));
    for rule in blocks.flat_map(documents).filter(|document| document["kind"] == "Rule") {
        let name = &rule["metadata"]["name"];
        assert!(
            tests.contains(&format!("{name}, &[")) || include_str!("../skip_when.rs").contains(&name.to_string()),
            "{name}"
        );
    }
    for (plugin, recipe) in [("s3-bucket", "preview-bucket"), ("sql", "preview-database")] {
        assert_eq!(repository_file(&format!("plugins/{plugin}/{recipe}.yaml")), documented_rule(PAGE, recipe));
    }
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn s3() {
    let minio = Minio::start(&[]).await;
    for bucket in ["acme-pr-7", "acme-pr-70"] {
        minio.make_versioned_bucket(bucket).await;
        minio.put(bucket, "index.html").await;
    }
    let mut cluster = Cluster::new("preview-bucket", &[("https://s3.eu-west-1.amazonaws.com", &minio.url)]).await;
    cluster.secret("epilogue", "s3", json!({"id": Minio::KEY_ID, "key": Minio::SECRET_KEY})).await;
    cluster.delete_preview().await;
    assert_eq!((minio.has_bucket("acme-pr-7").await, minio.keys("acme-pr-70", "versions").await.len()), (false, 1));
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn postgresql() {
    let database = Database::start(Engine::Postgres).await;
    // With the rights that the recipe names, and no more.
    database.sql("ALTER ROLE cleaner NOSUPERUSER CREATEROLE; GRANT pg_signal_backend TO cleaner").await;
    for name in ["preview_pr_7", "preview_pr_70"] {
        database.sql(&format!("CREATE ROLE {name}; GRANT {name} TO cleaner WITH ADMIN OPTION")).await;
        database.sql(&format!("CREATE DATABASE {name} OWNER {name}")).await;
    }
    let mut cluster = Cluster::new("preview-database", &[("postgres.example.com:5432", &database.address())]).await;
    cluster.secret("epilogue", "postgres", json!({"password": Database::PASSWORD})).await;
    cluster.trust(&database);
    cluster.delete_preview().await;
    only_the_other_preview_is_left(&database).await;
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn mysql() {
    for engine in [Engine::MariaDb, Engine::MySql] {
        let database = Database::start(engine).await;
        database.sql("REVOKE ALL ON *.* FROM cleaner; GRANT CREATE USER ON *.* TO cleaner; GRANT DROP ON `preview\\_%`.* TO cleaner").await;
        for name in ["preview_pr_7", "preview_pr_70"] {
            database.sql(&format!("CREATE DATABASE {name}; CREATE TABLE {name}.t (a int); CREATE USER {name}")).await;
        }
        let mut cluster = Cluster::new("preview-mysql", &[("mysql.example.com:3306", &database.address())]).await;
        cluster.secret("epilogue", "mysql", json!({"password": Database::PASSWORD})).await;
        cluster.trust(&database);
        cluster.delete_preview().await;
        only_the_other_preview_is_left(&database).await;
    }
}

async fn only_the_other_preview_is_left(database: &Database) {
    for names in [database.databases().await, database.users().await] {
        assert_eq!(names.iter().filter(|name| name.starts_with("preview")).collect::<Vec<_>>(), ["preview_pr_70"]);
    }
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn vault() {
    let vault = Vault::start().await;
    let mut cluster = Cluster::new("preview-secrets", &[("https://vault.example.com", &vault.url())]).await;
    let config = cluster.admin.json("kubectl config view --raw").await;
    let (server, user) = (&config["clusters"][0]["cluster"], &config["users"][0]["user"]);
    let ca = std::fs::read_to_string(text(&server["certificate-authority"])).unwrap();
    let policy = r#"path "secret/metadata/previews/*" { capabilities = ["list", "delete"] }"#;
    let role = json!({"bound_service_account_names": "epilogue", "bound_service_account_namespaces": "epilogue", "audience": "vault", "token_policies": "cleanup"});
    for (path, body) in [
        ("sys/auth/kubernetes", json!({"type": "kubernetes"})),
        (
            "auth/kubernetes/config",
            json!({"kubernetes_host": server["server"], "kubernetes_ca_cert": ca, "token_reviewer_jwt": user["token"], "disable_local_ca_jwt": true}),
        ),
        ("sys/policies/acl/cleanup", json!({"policy": policy})),
        ("auth/kubernetes/role/cleanup", role),
    ] {
        vault.call("POST", path, body).await.unwrap();
    }
    for path in ["pr-7/db", "pr-7/a%20b%3Fc", "pr-70/db"] {
        let write =
            async || vault.call("POST", &format!("secret/data/previews/{path}"), json!({"data": {"a": "b"}})).await;
        write().await.unwrap();
    }
    cluster.delete_preview().await;
    let left = vault.call("GET", "secret/metadata/previews?list=true", Value::Null).await.unwrap();
    assert_eq!(left["data"]["keys"], json!(["pr-70/"]));
    let accessors = vault.call("GET", "auth/token/accessors?list=true", Value::Null).await.unwrap();
    assert_eq!(items(&accessors["data"]["keys"]).count(), 2, "one token beside root's");
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn dns() {
    let dns = PowerDns::start().await;
    let record = |name| json!({"name": name, "type": "A", "ttl": 60, "records": [{"content": "192.0.2.1"}]});
    let records = ["web.default.apps.example.com.", "web2.default.apps.example.com."].map(record);
    dns.call("POST", "zones", json!({"name": "apps.example.com.", "kind": "Native", "rrsets": records})).await.unwrap();
    let mut cluster = Cluster::new("powerdns-record", &[("https://pdns.example.com", &dns.url())]).await;
    cluster.secret("epilogue", "powerdns", json!({"key": PowerDns::KEY})).await;
    cluster.admin.run("kubectl create service clusterip web --tcp 80").await;
    cluster.admin.run("kubectl label service web dns=managed").await;
    cluster.delete("/api/v1/namespaces/default/services/web").await;
    let zone = dns.call("GET", "zones/apps.example.com.", Value::Null).await.unwrap();
    let left: Vec<_> = items(&zone["rrsets"]).filter(|set| set["type"] == "A").map(|set| text(&set["name"])).collect();
    assert_eq!(left, ["web2.default.apps.example.com."]);
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn git_host() {
    let others: Vec<_> = (0..60).map(|number| format!("area-{number:02}")).chain(["pr-70".to_owned()]).collect();
    let gitea = gitea_with_labels(others.iter().cloned().chain(["pr-7".to_owned()])).await;
    let mut cluster = Cluster::new("preview-label", &[("https://git.example.com", &gitea.url())]).await;
    cluster.secret("epilogue", "git", json!({"token": gitea.token})).await;
    cluster.delete_preview().await;
    assert_eq!(label_names(&gitea).await, others);
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn oauth2_api() {
    let server = OAuth2Server::start(json!([{"client_id": "epilogue", "client_secret": "its-secret"}])).await;
    let url = server.url();
    let mut cluster =
        Cluster::new("preview-monitor", &[("https://id.example.com", &url), ("https://api.example.com", &url)]).await;
    cluster.secret("epilogue", "monitoring", json!({"client-secret": "its-secret"})).await;
    cluster.delete_preview().await;
    assert_eq!(server.record().await["deleted"], json!(["epilogue /v1/monitors/pr-7"]));
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn namespaces_that_are_deleted_while_the_host_is_down_are_cleaned_with_their_own_secrets_and_then_go() {
    let database = Database::start(Engine::Postgres).await;
    let mut cluster = Cluster::new("tenant-schema", &[("postgres.example.com:5432", &database.address())]).await;
    cluster.trust(&database);
    database.sql("CREATE DATABASE apps").await;
    let mut paths = Vec::new();
    for team in ["team-a", "team-b"] {
        database.add_user(team, &format!("password-of-{team}")).await;
        cluster.admin.run(&format!("kubectl create namespace {team}")).await;
        cluster.secret(team, "database", json!({"username": team, "password": format!("password-of-{team}")})).await;
        paths.push(format!("/api/v1/namespaces/{team}/secrets/database"));
        // Only its owner may drop a schema, so a cleanup on the other team's connection would stall.
        for name in ["web", "api", "jobs"] {
            database.sql_in("apps", &format!(r#"CREATE SCHEMA "{team}.{name}" AUTHORIZATION "{team}""#)).await;
            cluster.admin.run(&format!("kubectl create deployment {name} -n {team} --image none")).await;
            cluster.admin.run(&format!("kubectl label deployment {name} -n {team} example.com/schema=yes")).await;
            paths.push(format!("/apis/apps/v1/namespaces/{team}/deployments/{name}"));
        }
    }
    let mut host = cluster.start(&paths.iter().map(String::as_str).collect::<Vec<_>>()).await;
    host.terminate();
    host.exit().await;

    cluster.admin.run("kubectl delete namespace team-a team-b --wait=false").await;
    for path in &paths {
        cluster
            .admin
            .wait(path, "is being deleted", |object| object["metadata"]["deletionTimestamp"].is_string())
            .await;
    }
    let host = cluster.start(&[]).await;
    for team in ["team-a", "team-b"] {
        cluster.admin.gone(&format!("/api/v1/namespaces/{team}")).await;
    }
    assert_eq!(database.sql_in("apps", "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'team%'").await, [""; 0]);
    assert_eq!([host.lines("WARN"), host.lines("password-of-")].concat(), [""; 0]);
    let log = database.log();
    let users: BTreeSet<_> = log
        .lines()
        .filter(|line| line.contains("application_name=epilogue"))
        .filter_map(|line| line.split("user=").nth(1)?.split(' ').next())
        .collect();
    assert_eq!(users, BTreeSet::from(["team-a", "team-b"]));
}
