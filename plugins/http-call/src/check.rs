//! Vets the steps.

use epilogue_sdk::config::{OneOrMany, is_template};
use epilogue_sdk::{ConfigError, Value};

use crate::config::{Expected, Step};
use crate::request::Call;
use crate::verdict;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// Holds both before and after templates are expanded.
pub fn check(steps: &OneOrMany<Step>) -> Result<(), ConfigError> {
    if steps.is_empty() {
        return Err(ConfigError::at("", "the list of steps is empty, so nothing would be cleaned up"));
    }
    for (at, call, done_on) in calls(steps) {
        if !is_template(&call.method) && !METHODS.contains(&call.method.as_str()) {
            return Err(ConfigError::at(
                format!("{at}/method"),
                format!("{:?} is not one of {}", call.method, METHODS.join(", ")),
            ));
        }
        if !["http://", "https://", "{{"].iter().any(|start| call.url.starts_with(start)) {
            return Err(ConfigError::at(format!("{at}/url"), "must begin with http:// or https://"));
        }
        // The host cannot tell a form from other text, so a value in it could add fields.
        if call.is_form() && call.body.and_then(Value::as_str).is_some_and(|text| text.contains('=')) {
            return Err(ConfigError::at(format!("{at}/body"), "write a form as a mapping, which is encoded for you"));
        }
        if let Some(done_on) = done_on {
            check_done_on(done_on, &format!("{at}/doneOn"))?;
        }
    }
    Ok(())
}

/// What is allowed, and likely to be a mistake.
pub fn notices(steps: &OneOrMany<Step>) -> impl Iterator<Item = String> {
    let credulous = steps.iter().enumerate().filter(|(_, step)| step.is_delete() && verdict::believes_any_404(step));
    credulous.map(|(index, _)| {
        format!(
            "{}/url: any 404 counts as done, so a misspelt path would release every object and delete nothing; add \
             `confirmNotFound: {{}}` and a GET grant, or a `doneOn` entry for 404 with `bodyContains`",
            steps.pointer_to(index)
        )
    })
}

/// Every request in the config, with its JSON pointer and its `doneOn`.
fn calls(steps: &OneOrMany<Step>) -> Vec<(String, Call<'_>, Option<&OneOrMany<Expected>>)> {
    let mut calls = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        let at = steps.pointer_to(index);
        calls.push((at.clone(), Call::of_step(step), step.done_on.as_ref()));
        if let Some(poll) = &step.poll {
            calls.push((format!("{at}/poll"), Call::of_poll(step, poll), poll.done_on.as_ref()));
        }
        if let Some(confirmation) = step.confirm_not_found.as_ref().filter(|one| one.url.is_some()) {
            calls.push((format!("{at}/confirmNotFound"), Call::of_confirmation(step, confirmation), None));
        }
    }
    calls
}

fn check_done_on(done_on: &OneOrMany<Expected>, at: &str) -> Result<(), ConfigError> {
    if done_on.is_empty() {
        return Err(ConfigError::at(at, "is empty, so no reply would ever count as done"));
    }
    for (index, expected) in done_on.iter().enumerate() {
        let at = format!("{at}{}", done_on.pointer_to(index));
        if expected.status.is_empty() || !expected.status.iter().all(|status| (200..600).contains(status)) {
            return Err(ConfigError::at(format!("{at}/status"), "must be one or more status codes from 200 to 599"));
        }
        if expected.body_contains.as_deref() == Some("") {
            return Err(ConfigError::at(format!("{at}/bodyContains"), "is empty, which every body would match"));
        }
    }
    Ok(())
}
