//! `docs/getting-started.md`, command by command, in a cluster of its own.

use std::fs;
use std::process::Command;

use epilogue_tests::{Build, Host, Ran, find, repository_file, until};

use super::admin::{Admin, with};

/// As typed into a shell that has only `epilogue` and `kubectl`.
fn typed(admin: &Admin, line: &str) -> Command {
    let programs = [Build::host(), find("kubectl").unwrap(), find("mkdir").unwrap()];
    let path = std::env::join_paths(programs.iter().map(|program| program.parent().unwrap())).unwrap();
    let mut command = admin.command("sh -ec");
    command.arg(line).current_dir(admin.folder.path()).env("PATH", path);
    command.env("EPILOGUE_CACHE_DIR", Build::bundled_dir().with_file_name("test-cache"));
    command
}

/// Runs a command, and finds each line that the page shows below it in its output. `…` stands for any text.
async fn follow(admin: &Admin, line: &str, shown: &str) {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let lines: Vec<_> = shown.lines().map(squeeze).collect();
    let pieces: Vec<_> = lines.iter().flat_map(|line| line.split('…')).collect();
    if line.starts_with("epilogue status") || line.starts_with("epilogue explain") {
        // These only read, and a person types more slowly than the host reports.
        until(&format!("`{line}` prints\n{shown}"), async || {
            let printed = squeeze(&Ran::from(typed(admin, line)).await.stdout);
            pieces.iter().all(|piece| printed.contains(piece)).then_some(())
        })
        .await;
    }
    Ran::from(typed(admin, line)).await.says(shown.starts_with("Error").into(), &pieces);
}

#[tokio::test]
async fn a_new_user_gets_from_an_empty_cluster_to_a_first_cleanup() {
    let (admin, page) = (Admin::of_new_cluster().await, repository_file("docs/getting-started.md"));
    let mut host = None;
    for (index, part) in page.split("```").enumerate() {
        if index % 2 == 0 {
            if part.contains("Ctrl-C") {
                let mut host: Host = host.take().unwrap();
                host.signal(rustix::process::Signal::INT);
                assert!(host.exit().await.success());
            }
        } else if let Some(file) = part.strip_prefix("yaml\n# ") {
            let (name, content) = file.split_once('\n').unwrap();
            fs::write(admin.folder.path().join(name), content).unwrap();
        } else {
            for step in part.strip_prefix("console").unwrap().split("\n$ ").skip(1) {
                let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
                if line.starts_with("epilogue run") {
                    // Tests cannot share the default port.
                    let mut command = with(admin.command(line), "--admin-addr 127.0.0.1:0");
                    host = Some(Host::spawn(command.current_dir(admin.folder.path())));
                } else {
                    follow(&admin, line, shown).await;
                }
            }
        }
    }
    assert!(host.is_none(), "the page leaves the host running");
    assert_eq!(admin.api.get("/api/v1/namespaces/shop").await, None);
}
