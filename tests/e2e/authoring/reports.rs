//! `epilogue test --junit` and `--watch`

use std::fs;
use std::process::Stdio;

use epilogue_tests::{Build, Host, until};
use roxmltree::{Document, Node};
use tempfile::{NamedTempFile, TempDir};

use super::{PUPPET_RULE, case, replaced};
use crate::check::{directory, run};

const DONE: &str = "attempts: [{outcome: done}]";

fn project(cases: &str) -> TempDir {
    let puppet = Build::guest("puppet");
    directory(&[("rule.yaml", PUPPET_RULE.as_bytes()), ("puppet.wasm", &puppet), ("cases/a.yaml", cases.as_bytes())])
}

fn counts<'a>(node: Node<'a, '_>) -> [&'a str; 4] {
    ["name", "tests", "failures", "errors"].map(|name| node.attribute(name).unwrap())
}

fn elements<'a, 'b>(report: &'a Document<'b>, tag: &str) -> Vec<Node<'a, 'b>> {
    report.descendants().filter(|node| node.has_tag_name(tag)).collect()
}

#[test]
fn the_junit_report_has_each_result_and_keeps_text_as_text() {
    let name = r#"name: "<b a=\"c\">&amp; ]]> \e[2J \uFFFF é""#;
    let passes = case("{}", &format!("{name}\nhttp: [{{request: GET <unused>}}]\n{DONE}"));
    let folder =
        project(&format!("{passes}---\n{}", case("{then: stall}", "attempts: [{outcome: done, reason: </failure>}]")));
    fs::write(folder.path().join("cases/b.yaml"), "<unknown>: 1").unwrap();
    let file = folder.path().join("reports/junit.xml");
    let test = |more: &[&str]| run(Host::command().arg("test").arg(folder.path()).arg("--junit").arg(&file).args(more));

    let (passed, stdout, _) = test(&[]);
    assert!(!passed && stdout.ends_with("1 passed, 1 failed\n"), "{stdout}");
    let xml = fs::read_to_string(&file).unwrap();
    let report = Document::parse(&xml).unwrap();
    assert_eq!(counts(report.root_element()), ["epilogue test", "3", "1", "1"]);
    let suites: Vec<_> = elements(&report, "testsuite").into_iter().map(counts).collect();
    assert_eq!(suites, [["cases/a.yaml", "2", "1", "0"], ["loading", "1", "0", "1"]]);
    let cases = elements(&report, "testcase");
    assert_eq!(cases[0].attribute("name"), Some(r#"<b a="c">&amp; ]]> \u{1b}[2J \u{ffff} é"#));
    assert!(cases[0].attribute("time").unwrap().parse::<f64>().is_ok());
    for (index, tag, text) in
        [(0, "system-err", "GET <unused>"), (1, "failure", "- outcome: done: </failure>"), (2, "error", "<unknown>")]
    {
        let detail = cases[index].first_element_child().unwrap();
        assert!(detail.has_tag_name(tag) && detail.text().unwrap().contains(text), "{xml}");
    }

    // A run that finds no case must not leave the last report in place.
    fs::remove_file(folder.path().join("cases/b.yaml")).unwrap();
    assert!(!test(&["--case", "nothing"]).0);
    let xml = fs::read_to_string(&file).unwrap();
    assert_eq!(counts(Document::parse(&xml).unwrap().root_element()), ["epilogue test", "1", "0", "1"]);
}

#[test]
fn a_report_that_cannot_be_written_fails_the_run() {
    let folder = project(&case("{}", DONE));
    let (passed, stdout, stderr) =
        run(Host::command().arg("test").arg(folder.path()).arg("--junit").arg(folder.path()));
    assert!(!passed && stdout.contains("1 passed") && stderr.contains("cannot write"), "{stdout}{stderr}");
}

#[tokio::test]
async fn watch_runs_again_after_each_change_and_outlives_faults() {
    let (folder, output) = (project(&case("{}", DONE)), NamedTempFile::new().unwrap());
    let mut command = Host::command();
    command.args(["test", "--watch"]).arg(folder.path()).stdin(Stdio::null());
    command.stdout(output.as_file().try_clone().unwrap()).stderr(output.as_file().try_clone().unwrap());
    let _watcher = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
    let mut runs = 0;
    let mut next_run_says = async |text: &str| {
        runs += 1;
        let printed = until("the next run has ended", async || {
            let all = fs::read_to_string(output.path()).unwrap();
            all.split_inclusive("Ctrl-C stops.").filter(|run| run.ends_with("stops.")).nth(runs - 1).map(str::to_owned)
        });
        let printed = printed.await;
        assert!(printed.contains(text), "{printed}");
    };
    let write = |name: &str, content: &[u8]| {
        fs::write(folder.path().join(".draft"), content).unwrap();
        fs::rename(folder.path().join(".draft"), folder.path().join(name)).unwrap();
    };

    next_run_says("1 passed, 0 failed").await;
    // Neither of these is read, so the next run is the one for the new case.
    write("notes.txt", b"");
    write("cases/.a.yaml.swp", b"");
    write("cases/b.yaml", case("{}", "attempts: [{outcome: done, reason: the puppet is DONE}]").as_bytes());
    next_run_says("1 passed, 1 failed").await;
    write("puppet.wasm", &replaced(Build::guest("puppet"), b"the puppet is done", b"the puppet is DONE"));
    next_run_says("2 passed, 0 failed").await;
    fs::rename(folder.path().join("cases"), folder.path().join("away")).unwrap();
    next_run_says("error: there is no folder").await;
    fs::rename(folder.path().join("away"), folder.path().join("cases")).unwrap();
    next_run_says("2 passed, 0 failed").await;
    write("rule.yaml", PUPPET_RULE.replace("plugin:", "plugn:").as_bytes());
    next_run_says("error: rule.yaml").await;
}
