//! `epilogue new`, and what it writes: built with each language's real tools, outside this repository.

mod deletion;
mod large;
mod libraries;
mod new;
mod probe;
mod project;
mod tutorial;
mod update;

use project::Project;

/// A large guest takes many seconds to compile, so one test for each language does everything with it.
async fn works_in(project: &Project) {
    project.shell("make test").await.says(0, &["3 passed, 0 failed"]);
    project.cases_agree_with_an_api_server().await;
    deletion::holds_then_releases(project).await;

    probe::replace_source(project).await;
    probe::passes_its_cases(project).await;
    project.cases_agree_with_an_api_server().await;
    probe::refuses_bad_rules(project).await;
    probe::works_in_a_cluster(project).await;
}

#[tokio::test]
#[ignore = "needs each language's tools: make test-languages"]
async fn rust() {
    works_in(&Project::new("rust").await).await;
}

#[tokio::test]
#[ignore = "needs each language's tools: make test-languages"]
async fn python() {
    let project = Project::new("python").await;
    works_in(&project).await;
    probe::has_the_schema_of_its_config(&project).await;
    large::a_warm_start_compiles_nothing(&project).await;
    large::too_little_memory_is_explained(&project).await;
}

#[tokio::test]
#[ignore = "needs each language's tools: make test-languages"]
async fn javascript() {
    works_in(&Project::new("js").await).await;
}

#[tokio::test]
#[ignore = "needs each language's tools: make test-languages"]
async fn go() {
    let project = Project::new("go").await;
    works_in(&project).await;
    probe::has_the_schema_of_its_config(&project).await;
}
