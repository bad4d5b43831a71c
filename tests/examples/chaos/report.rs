//! The table of results, with a column for each group.

use epilogue_tests::audit::{Findings, Violation};

use crate::groups::Group;

pub struct Column {
    pub group: Group,
    pub findings: Findings,
    pub calls: usize,
    pub calls_from_the_watch: usize,
}

pub fn print(columns: &[Column]) {
    let row = |what: &str, count: &dyn Fn(&Column) -> usize| {
        columns.iter().for_each(|column| print!("{:>7}", count(column)));
        println!("{:>8}  {what}", columns.iter().map(count).sum::<usize>());
    };
    columns.iter().for_each(|column| print!("{:>7}", format!("{:?}", column.group)));
    println!("{:>8}", "All");
    row("objects", &|column| column.findings.objects);
    row("cleaned", &|column| column.findings.cleaned);
    for cause in ["skipWhen", "shared"] {
        row(&format!("let go as {cause}"), &|column| column.findings.let_go.get(cause).copied().unwrap_or_default());
    }
    row("never had the finalizer: not selected, or deleted before a host saw them", &|column| {
        column.findings.unprotected
    });
    row("removed outright by a deletion that began before the finalizer was added", &|column| {
        column.findings.overtaken
    });
    row("also logged as bypassed, by a host that did not know of the release", &|column| {
        column.findings.taken_for_bypassed
    });
    row("calls to the backend", &|column| column.calls);
    row("of those, at the least, began from the watch with no read", &|column| column.calls_from_the_watch);
    row("of those repeated a cleanup", &|column| column.findings.repeats);
    row("of those the backend failed", &|column| column.findings.failed_calls);
    for violation in Violation::ALL {
        row(violation.text(), &|column| column.findings.violations.get(&violation).map_or(0, |objects| objects.len()));
    }
    for column in columns {
        column.findings.complaints().for_each(|complaint| println!("{:?}: {complaint}", column.group));
    }
}
