//! What `epilogue explain` tells a person to do next.

use super::finalizer::Finalizer;
use crate::cli::connection::Connection;
use crate::cli::operating::entry::{Held, Reference};
use crate::cli::operating::foreign::Blocker;
use crate::cli::operating::installation::Installation;
use crate::lifecycle::State;
use crate::object::Object;
use crate::text;

/// What to do, and the command for it. No command here changes more than a timer.
pub(super) fn advise(
    object: &Object,
    reference: &Reference,
    finalizers: &[Finalizer],
    installation: Option<&Installation>,
    connection: &Connection,
) -> (String, String) {
    let it = reference.arguments();
    let ours = |advice: &str, arguments: String| (advice.to_owned(), connection.epilogue(&arguments));
    let kubectl = |advice: &str, arguments: String| (advice.to_owned(), connection.kubectl(&arguments));
    let held: Vec<_> = finalizers
        .iter()
        .filter_map(|finalizer| finalizer.held.as_ref())
        .filter(|held| held.state != "unmatched")
        .collect();
    let in_state = |state| held.iter().find(|held| held.is(state));
    if let Some(Held { rule, .. }) = in_state(State::Orphaned) {
        return ours(
            "Put the rule back to get the cleanup, or let the object go without it.",
            format!("release {it} --rule {}", text::shell_word(rule)),
        );
    }
    if object.is_deleting() && object.has_finalizer(&connection.instance.rule_object_finalizer()) {
        let namespace = object.namespace().map(|name| format!(" -n {name}")).unwrap_or_default();
        return ours("It goes once nothing depends on it, so look at what is held.", format!("status{namespace}"));
    }
    let kept = finalizers.iter().find(|one| object.is_deleting() && one.name == connection.instance.secret_finalizer());
    if kept.is_some_and(|kept| kept.rule.is_none()) && installation.is_some() {
        return ours("No rule needs this Secret.", format!("release {it}"));
    }
    if let Some(dead) =
        installation.filter(|installation| (!held.is_empty() || kept.is_some()) && !installation.has_live_host())
    {
        return kubectl(
            "No host is running. Start it, and it carries on.",
            format!("get pods -n {}", dead.cluster.host_namespace()),
        );
    }
    if let Some(Held { rule, .. }) = in_state(State::Braked) {
        return ours(
            "Check that these deletions were meant, then resume the rule.",
            format!("resume {} --dry-run", text::shell_word(rule)),
        );
    }
    if let Some(Held { rule, .. }) = in_state(State::Paused) {
        if installation.is_some_and(|installation| installation.ledger.pauses.since(rule).is_some()) {
            let resume = format!("resume {} --dry-run", text::shell_word(rule));
            return ours("Someone has paused the rule. Find out why, then resume it.", resume);
        }
        return ours(
            "Set the rule's mode to Active, or let the object go without cleanup.",
            format!("release {it} --rule {}", text::shell_word(rule)),
        );
    }
    if [State::Stalled, State::Overdue, State::Retrying, State::Releasing]
        .into_iter()
        .any(|state| in_state(state).is_some())
    {
        return ours(
            "Mend what the reason names, then try again. `release` lets the object go without cleanup.",
            format!("retry {it}"),
        );
    }
    let host = installation.and_then(|installation| installation.ledger.host.as_ref());
    // A Secret that is kept fails only for the objects that it waits for.
    let is_awaiting = kept.is_some_and(|kept| !kept.blockers.waits_for.is_empty());
    if !is_awaiting && host.is_some_and(|host| host.failures_of(object.uid()).next().is_some()) {
        return ours("Mend what the note names. The host keeps trying.", "status".to_owned());
    }
    if held.iter().any(|held| held.needs_a_person) {
        return ours(
            "It has waited for the same thing for a long time. Find out why, then try again.",
            format!("retry {it}"),
        );
    }
    if let Some(Blocker { object, .. }) =
        finalizers.iter().find_map(|finalizer| finalizer.blockers.waits_for.first()).filter(|_| object.is_deleting())
    {
        return ours(
            "It waits for other objects, so look at the first of them.",
            format!("explain {}", object.arguments()),
        );
    }
    if finalizers.iter().any(|finalizer| !finalizer.blockers.gaps.is_empty()) && object.is_namespace() {
        return kubectl("Mend or remove any API that is not available.", "get apiservices".to_owned());
    }
    match (
        object.is_deleting(),
        held.len() + usize::from(kept.is_some()) == finalizers.len(),
        object.json()["spec"]["nodeName"].as_str(),
    ) {
        (true, true, Some(node)) if finalizers.is_empty() => kubectl(
            "A pod goes once its node reports that it has stopped.",
            format!("describe node {}", text::shell_word(node)),
        ),
        (true, true, _) => kubectl("Nothing needs a person yet.", format!("wait --for=delete {it}")),
        (true, false, _) => kubectl(
            "Another controller holds it. Removing its finalizer by hand skips its cleanup.",
            format!("describe {it}"),
        ),
        (false, ..) => kubectl("Nobody has asked to delete it.", format!("describe {it}")),
    }
}
