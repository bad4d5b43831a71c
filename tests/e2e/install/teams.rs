//! `docs/teams.md`, command by command, with the chart and the image.

use epilogue_tests::{Backend, finalizers, repository_file, repository_path, until};
use serde_json::{Value, json};

use super::admin::{Admin, attempt, documents, run, text, tool, with};
use super::lifecycle::{DEPLOYMENT, uninstall};
use super::pod::{Pod, image};

const WEB: &str = "/apis/epilogue.dev/v1/namespaces/team-a/namespacerules/web";

/// Runs one line of the page in the folder that has its files.
async fn follow(admin: &Admin, line: &str, flags: &str) {
    let mut piped = String::new();
    for part in line.split(" | ") {
        let part = part.replace("deploy/chart", &repository_path("deploy/chart").to_string_lossy());
        let mut command = with(admin.command(&part), if part.starts_with("epilogue") { "" } else { flags });
        // A debug build on a busy machine can compile for longer than kubectl's default.
        command.args(part.starts_with("kubectl wait").then_some("--timeout=120s"));
        command.current_dir(admin.folder.path().join("rules"));
        piped = run(command, &piped).await;
    }
}

/// What Argo CD's script makes of the object.
async fn argo_health(admin: &Admin, object: &Value) -> String {
    fn lua(value: &Value) -> String {
        let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
        match value {
            Value::Object(fields) => {
                table(fields.iter().map(|(key, field)| format!("[{key:?}]={}", lua(field))).collect())
            }
            Value::Array(items) => table(items.iter().map(lua).collect()),
            Value::Null => "nil".to_owned(),
            scalar => scalar.to_string(),
        }
    }
    let patch = documents(&repository_file("deploy/argocd/health.yaml")).remove(0);
    let script = text(&patch["data"][format!("resource.customizations.health.epilogue.dev_{}", text(&object["kind"]))]);
    let program = format!("obj = {}\nprint((function()\n{script}\nend)().status)", lua(object));
    run(with(tool("lua", admin.folder.path()), "-"), &program).await.trim().to_owned()
}

#[tokio::test]
#[ignore = "needs helm and podman: make test-install"]
async fn an_administrator_and_a_team_follow_the_page_and_an_uninstall_keeps_the_crds() {
    let (admin, backend) = (Admin::of_new_cluster().await, Backend::start().await);
    let page = repository_file("docs/teams.md").replace("https://dns.example.com", &backend.url);
    let blocks = |start: &'static str| page.split("```").filter_map(move |block| block.strip_prefix(start));
    std::fs::create_dir(admin.folder.path().join("rules")).unwrap();
    for (name, content) in blocks("yaml\n# ").filter_map(|block| block.split_once('\n')) {
        std::fs::write(admin.folder.path().join("rules").join(name), content).unwrap();
    }
    let [for_the_administrator, for_the_team, for_argo] = blocks("sh\n").collect::<Vec<_>>()[..] else { panic!() };

    let (mut lines, image) = (for_the_administrator.lines(), image());
    let (install, (repository, tag)) = (lines.next().unwrap(), image.rsplit_once(':').unwrap());
    let our_image = format!("--set image.repository={repository},image.tag={tag}");
    follow(&admin, install, &our_image).await;
    admin.crds_are_established().await;
    let pod = Pod::prepare(&admin, &admin.api.get(DEPLOYMENT).await.unwrap()["spec"]["template"]["spec"]).await;
    let _host = pod.start().await;
    for line in lines {
        follow(&admin, line, "").await;
    }

    admin.run("kubectl create namespace team-a").await;
    for (user, role) in [("dev", "edit"), ("guest", "view")] {
        admin.run(&format!("kubectl create rolebinding {user} --clusterrole {role} --user {user} -n team-a")).await;
    }
    let may =
        async |what: &str| attempt(admin.command(&format!("kubectl auth can-i {what} -n team-a")), "").await.is_ok();
    let are_aggregated =
        async || may("create namespacerules --as dev").await && may("list namespacerules --as guest").await;
    until("the roles are aggregated", async || are_aggregated().await.then_some(())).await;
    for what in [
        "patch namespacerules --subresource status --as dev",
        "get ruleclasses --as dev",
        "create rules --as dev",
        "create namespacerules --as guest",
    ] {
        assert!(!may(what).await, "{what}");
    }
    for line in for_the_team.lines() {
        follow(&admin, line, "--as dev").await;
    }
    let request = backend.received().remove(0);
    assert_eq!(
        (request.line(), request.header("authorization")),
        ("DELETE /v1/records/team-a/shop".to_owned(), "Bearer TOKEN")
    );
    admin.run("epilogue status").await;

    admin.run("kubectl create namespace argocd").await;
    admin.run("kubectl create configmap argocd-cm -n argocd").await;
    admin.run(for_argo.trim()).await;
    for (spec, health) in
        [(json!({}), "Healthy"), (json!({"mode": "Paused"}), "Suspended"), (json!({"class": "none"}), "Degraded")]
    {
        let edited = admin.api.call("PATCH", WEB, Some(&json!({"spec": spec}))).await.unwrap();
        assert_eq!(argo_health(&admin, &edited).await, if spec == json!({}) { "Healthy" } else { "Progressing" });
        let read = admin
            .wait(WEB, "is read", |rule| rule["status"]["observedGeneration"] == edited["metadata"]["generation"])
            .await;
        assert_eq!(argo_health(&admin, &read).await, health);
    }

    // An upgrade brings a CRD back to what the chart has.
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/rules.epilogue.dev";
    let older = json!({"spec": {"names": {"shortNames": null}}});
    admin.api.call("PATCH", crd, Some(&older)).await.unwrap();
    follow(&admin, install, &our_image).await;
    assert_eq!(admin.api.get(crd).await.unwrap()["spec"]["names"]["shortNames"], json!(["eprule"]));

    assert!(uninstall(&admin).await.contains("Released 2 objects"));
    for path in [WEB, "/apis/epilogue.dev/v1/ruleclasses/dns"] {
        assert_eq!(finalizers(&admin.api.get(path).await.unwrap()), [""; 0]);
    }
}
