//! Vets the steps.

use epilogue_sdk::config::{OneOrMany, is_template};
use epilogue_sdk::{ConfigError, Value};

use crate::captured::names_in;
use crate::config::{Expected, Step};
use crate::request::{Call, calls_of};
use crate::verdict;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// Holds both before and after templates are expanded.
pub fn check(steps: &OneOrMany<Step>) -> Result<(), ConfigError> {
    if steps.is_empty() {
        return Err(ConfigError::at("", "the list of steps is empty, so nothing would be cleaned up"));
    }
    steps.iter().enumerate().try_for_each(|(index, step)| check_step(step, &steps.pointer_to(index)))
}

fn check_call(call: &Call<'_>, at: &str) -> Result<(), ConfigError> {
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
    Ok(())
}

/// What is allowed, and likely to be a mistake.
pub fn notices(steps: &OneOrMany<Step>) -> impl Iterator<Item = String> {
    let credulous = steps.iter().enumerate().filter(|(_, step)| step.is_delete() && verdict::believes_any_404(step));
    let greedy = steps.iter().enumerate().filter(|(_, step)| {
        // Without a template, every object's cleanup would take the same items.
        step.for_each.as_ref().is_some_and(|listing| listing.r#where.is_none() && !is_template(&listing.url))
    });
    let greedy = greedy.map(|(index, _)| {
        format!(
            "{}/forEach: has no `where` and no template in its url, so any one deletion takes the whole list",
            steps.pointer_to(index)
        )
    });
    let is_any_404 = |reply: &Expected| reply.status.contains(&404) && reply.body_contains.is_none();
    let hasty = steps.iter().enumerate().filter(move |(_, step)| {
        step.for_each.iter().flat_map(|listing| listing.empty_on.as_deref()).flatten().any(is_any_404)
    });
    let hasty = hasty.map(|(index, _)| {
        format!(
            "{}/forEach/emptyOn: any 404 counts as an empty list, so a misspelt path would release every object; add `bodyContains`",
            steps.pointer_to(index)
        )
    });
    greedy.chain(hasty).chain(credulous.map(|(index, _)| {
        format!(
            "{}/url: any 404 counts as done, so a misspelt path would release every object and delete nothing; add \
             `confirmNotFound: {{}}` and a GET grant, or a `doneOn` entry for 404 with `bodyContains`",
            steps.pointer_to(index)
        )
    }))
}

/// Finds the plain uses of `item` and `captured` that can have no value. Any other stalls when its step runs.
pub fn variables(steps: &OneOrMany<Step>) -> Result<(), ConfigError> {
    for (index, step) in steps.iter().enumerate() {
        for (field, call) in calls_of(step) {
            let refuse = |why: String| Err(ConfigError::at(format!("{}{field}", steps.pointer_to(index)), why));
            for text in call.texts() {
                let is_item = |rest: &str| {
                    rest.trim_start().strip_prefix("item").is_some_and(|rest| rest.starts_with(['.', '[', ' ', '}']))
                };
                if (step.for_each.is_none() || field == "/forEach") && text.split("{{").skip(1).any(is_item) {
                    return refuse("names `item`, which only the request of a forEach step has".to_owned());
                }
                if let Some(name) = names_in(&text)
                    .find(|name| !steps[..index].iter().any(|earlier| earlier.capture.contains_key(*name)))
                {
                    return refuse(format!("names captured.{name}, which no earlier step captures"));
                }
            }
        }
    }
    Ok(())
}

fn check_step(step: &Step, at: &str) -> Result<(), ConfigError> {
    let refuse = |field: &str, why: &str| Err(ConfigError::at(format!("{at}{field}"), why));
    if step.for_each.is_some() && step.poll.is_some() {
        return refuse("/poll", "cannot go with forEach, whose listing already confirms that the items are gone");
    }
    if step.for_each.is_some() && !step.capture.is_empty() {
        return refuse("/capture", "cannot go with forEach, which has many replies");
    }
    if step.is_delete() && !step.capture.is_empty() {
        return refuse(
            "/capture",
            "cannot go with DELETE, since a repeat would have no value; capture from a GET before it",
        );
    }
    let is_name = |name: &String| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if !step.capture.keys().all(is_name) {
        return refuse("/capture", "a name begins with a letter, and has only letters, digits and _");
    }
    let lists = [
        ("/doneOn", step.done_on.as_ref()),
        ("/waitOn", step.wait_on.as_ref()),
        ("/poll/doneOn", step.poll.as_ref().and_then(|poll| poll.done_on.as_ref())),
        ("/forEach/emptyOn", step.for_each.as_ref().and_then(|listing| listing.empty_on.as_ref())),
    ];
    lists
        .into_iter()
        .try_for_each(|(field, list)| list.map_or(Ok(()), |list| check_replies(list, &format!("{at}{field}"))))?;
    calls_of(step).try_for_each(|(field, call)| check_call(&call, &format!("{at}{field}")))
}

fn check_replies(replies: &OneOrMany<Expected>, at: &str) -> Result<(), ConfigError> {
    if replies.is_empty() {
        return Err(ConfigError::at(
            at,
            if at.ends_with("doneOn") { "is empty, so no reply would ever count as done" } else { "is empty" },
        ));
    }
    for (index, expected) in replies.iter().enumerate() {
        let at = format!("{at}{}", replies.pointer_to(index));
        if expected.status.is_empty() || !expected.status.iter().all(|status| (200..600).contains(status)) {
            return Err(ConfigError::at(format!("{at}/status"), "must be one or more status codes from 200 to 599"));
        }
        if expected.body_contains.as_deref() == Some("") {
            return Err(ConfigError::at(format!("{at}/bodyContains"), "is empty, which every body would match"));
        }
    }
    Ok(())
}
