//! What is wrong with an installation, as far as the host has been able to say.

use jiff::Timestamp;

use crate::cli::operating::entry::age;
use crate::cli::operating::installation::Installation;
use crate::ledger::{HEARTBEAT, Ledger, Scan, Trouble};
use crate::rule::{Rule, Standing};
use crate::text;

const HALTED: &str =
    "a halted rule adds no finalizer, so its objects can go without cleanup; restart the hosts to end that";

pub fn health_of(rule: &Rule, ledger: &Ledger, lacks_finalizers: bool) -> &'static str {
    match rule.standing {
        _ if rule.controls.paused => "paused",
        _ if rule.controls.braked => "braked",
        Standing::Lapsed | Standing::Refused => "broken",
        Standing::Loading | Standing::Replacing => "loading",
        _ if lacks_finalizers || is_troubled(&rule.name, ledger) => "troubled",
        _ if rule.controls.halted => "halted",
        _ => "ok",
    }
}

pub fn is_troubled(rule: &str, ledger: &Ledger) -> bool {
    ledger.host.as_ref().is_some_and(|host| {
        host.troubles.iter().flat_map(|trouble| &trouble.rules).any(|name| name == rule)
            || host.failures.iter().any(|failure| failure.rule == rule)
    })
}

pub async fn all(installation: &Installation) -> Vec<String> {
    let ledger = &installation.ledger;
    let mut problems = Vec::from_iter(silence(installation).await);
    let paused = |since: Timestamp| format!("paused {} ago with `epilogue pause`, so no cleanup starts", age(since));
    if let Some(since) = ledger.pauses.all {
        let resumed: Vec<_> = installation
            .loaded_rules()
            .filter(|rule| !rule.controls.paused && !rule.is_of_a_team())
            .map(|rule| rule.name.as_str())
            .collect();
        let but = if resumed.is_empty() { String::new() } else { format!(" but {}", resumed.join(", ")) };
        problems.push(format!("all rules{but} were {}", paused(since)));
    }
    for rule in ledger.pauses.rules.keys() {
        problems.extend(ledger.pauses.since(rule).map(|since| format!("rule {rule} was {}", paused(since))));
    }
    for (rule, brake) in &ledger.brakes {
        problems.extend(brake.tripped.map(|time| format!("the brake of rule {rule} tripped {} ago", age(time))));
    }
    let Some(host) = &ledger.host else { return problems };
    problems.extend(host.faults.iter().cloned());
    for (name, record) in ledger.rules.iter().filter(|(_, record)| record.standing == Standing::Lapsed) {
        let untold = record.fault.as_ref().filter(|fault| !host.faults.contains(fault));
        problems.extend(untold.map(|fault| format!("rule {name} protects objects and cannot clean up: {fault}")));
    }
    problems.extend(host.troubles.iter().map(|Trouble { rules, message }| match rules.is_empty() {
        true => message.clone(),
        false => format!("rule {}: {message}", rules.join(", ")),
    }));
    for (rule, Scan { time, leaks, examples, .. }) in host.scans.iter().filter(|(_, scan)| scan.leaks > 0) {
        let example = examples.first().map(|id| format!(", such as {id:?}")).unwrap_or_default();
        problems.push(format!(
            "rule {rule}: {} ago, no object here had {}{example}; `epilogue leaks DIR --rule {rule}` looks again",
            age(*time),
            text::count(*leaks, "resource")
        ));
    }
    problems.extend(host.failures.iter().map(ToString::to_string));
    problems.extend(
        (host.omitted > 0).then(|| format!("the host's log has {}", text::count(host.omitted, "more problem"))),
    );
    problems
}

/// What needs nobody now, and is worth knowing.
pub fn notes(installation: &Installation) -> Vec<String> {
    let note = |(rule, count): (&String, &u64)| {
        let objects = text::count(usize::try_from(*count).unwrap_or(usize::MAX), "object");
        format!("rule {rule}: this host has seen {objects} deleted without the finalizer; its log names them as missed")
    };
    let missed = installation.ledger.host.iter().flat_map(|host| &host.missed).map(note);
    let halted = installation.loaded_rules().any(|rule| rule.controls.halted).then_some(HALTED);
    missed.chain(halted.map(str::to_owned)).collect()
}

/// A host that cannot write the ledger looks dead, so a late heartbeat is reason to look for its Event.
async fn silence(installation: &Installation) -> Option<String> {
    let heartbeat = installation.ledger.host.as_ref().map_or(Timestamp::UNIX_EPOCH, |host| host.heartbeat);
    if Timestamp::now().duration_since(heartbeat) > HEARTBEAT + HEARTBEAT / 4
        && let Ok(Some(why)) = installation.store.failure_since(heartbeat).await
    {
        return Some(format!(
            "the host was last heard to say that it cannot write the ledger, so this report is out of date: {why}"
        ));
    }
    (!installation.has_live_host())
        .then(|| "no host is running, so nothing is protected anew and nothing is cleaned".to_owned())
}
