//! `http-call`'s `forEach` and `capture`, against Gitea.

use epilogue_tests::Scene;
use epilogue_tests::servers::Gitea;
use serde_json::{Value, json};

use crate::install::admin::{items, text};
use crate::logins::{assert_hidden, from_secret, record, start_verbose};

pub async fn label_names(gitea: &Gitea) -> Vec<String> {
    let mut names = Vec::new();
    for page in 1.. {
        let labels = gitea.call("GET", &format!("orgs/shop/labels?limit=50&page={page}"), Value::Null).await.unwrap();
        if labels == json!([]) {
            break;
        }
        names.extend(items(&labels).map(|label| text(&label["name"]).to_owned()));
    }
    names
}

pub async fn gitea_with_labels(names: impl IntoIterator<Item = String>) -> Gitea {
    let gitea = Gitea::start().await;
    gitea.call("POST", "orgs", json!({"username": "shop"})).await.unwrap();
    for name in names {
        gitea.call("POST", "orgs/shop/labels", json!({"name": name, "color": "#00aabb"})).await.unwrap();
    }
    gitea
}

async fn write_rule(scene: &Scene, gitea: &Gitea, config: Value) {
    scene.put_secret(&scene.host_namespace, "git", json!({"token": gitea.token})).await;
    let grant = |method| json!({"url": gitea.url(), "methods": [method], "readOnly": method == "GET", "query": {"token": from_secret("git", "token")}});
    scene.write_rule("main", json!({"config": config, "allow": {"http": [grant("GET"), grant("DELETE")]}}));
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn objects_that_delete_from_one_paged_list_at_once_leave_nothing_of_theirs() {
    let owner = |number: usize| ["a", "a", "a", "b", "c", "kept"][number % 6];
    let (scene, gitea) =
        (Scene::new().await, gitea_with_labels((0..240).map(|number| format!("{number:03} {}", owner(number)))).await);
    let labels = format!("{}/api/v1/orgs/shop/labels", gitea.url());
    // Gitea sends no Link header for labels, only the total.
    let listing = json!({"url": format!("{labels}?limit=50"), "items": "body", "where": "item.name.endsWith(' ' + object.metadata.name)", "next": "link"});
    write_rule(
        &scene,
        &gitea,
        json!({"forEach": listing, "method": "DELETE", "url": format!("{labels}/{{{{ item.id }}}}")}),
    )
    .await;
    let host = start_verbose(&scene).await;
    for name in ["a", "b", "c"] {
        scene.protected(name, json!({})).await;
    }
    let tried = record(&scene, "c").await;
    assert_eq!(tried.matches("withheld  DELETE").count(), 40, "{tried}");
    scene.api.call("DELETE", &scene.kind.path(&scene.namespace), None).await.unwrap();
    scene.all_gone().await;
    let left = label_names(&gitea).await;
    assert!(left.len() == 40 && left.iter().all(|name| name.ends_with("kept")), "{left:?}");
    assert_hidden(&scene, &host, &tried, &[&gitea.token]);
}

#[tokio::test]
#[ignore = "needs servers: make test-backends"]
async fn an_id_is_looked_up_and_what_is_already_gone_is_done() {
    let (scene, gitea) = (Scene::new().await, gitea_with_labels([]).await);
    gitea.call("POST", "orgs/shop/repos", json!({"name": "web"})).await.unwrap();
    for title in ["a", "kept"] {
        gitea.call("POST", "repos/shop/web/milestones", json!({"title": title})).await.unwrap();
    }
    let milestones = format!("{}/api/v1/repos/shop/web/milestones", gitea.url());
    let steps = json!([
        {"method": "GET", "url": format!("{milestones}/{{{{ object.metadata.name }}}}"), "doneOn": {"status": [200, 404]}, "confirmNotFound": {}, "capture": {"id": "body.id"}},
        {"method": "DELETE", "url": format!("{milestones}/{{{{ captured.id }}}}")},
    ]);
    write_rule(&scene, &gitea, steps).await;
    let host = scene.start().await;
    for name in ["a", "never-made"] {
        scene.doomed(name).await;
        scene.gone(name).await;
    }
    host.logs("left out, since what captured.id stands for is gone").await;
    let left = gitea.call("GET", "repos/shop/web/milestones", Value::Null).await.unwrap();
    assert_eq!(items(&left).map(|milestone| text(&milestone["title"])).collect::<Vec<_>>(), ["kept"]);
}
