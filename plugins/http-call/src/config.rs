//! What a rule may write under `config`.

use std::collections::BTreeMap;
use std::time::Duration;

use epilogue_sdk::Value;
use epilogue_sdk::config::{Interval, OneOrMany};
use schemars::JsonSchema;
use serde::Deserialize;

pub const DEFAULT_INTERVAL: Duration = Duration::from_secs(5);

/// One request, and how to tell that it worked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Step {
    pub method: String,
    pub url: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Text is sent as it is. Anything else is sent as JSON, or as a form if Content-Type says so.
    pub body: Option<Value>,
    /// The replies that mean done, in place of 2xx and, for DELETE, 404 and 410.
    pub done_on: Option<OneOrMany<Expected>>,
    /// A request that is repeated until it confirms that the thing is gone.
    pub poll: Option<Poll>,
    /// Believe a 404 only if a GET of another URL answers 2xx. A misspelt path answers 404 too.
    pub confirm_not_found: Option<Confirmation>,
    /// How long to wait after a 202 and between polls. The default is 5s.
    pub interval: Option<Interval>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Poll {
    /// The default is GET.
    pub method: Option<String>,
    /// The default is the step's URL.
    pub url: Option<String>,
    /// The default is the step's headers.
    pub headers: Option<BTreeMap<String, String>>,
    pub body: Option<Value>,
    /// The replies that mean gone, in place of what the step's doneOn says of 404 and 410, or else of those two.
    pub done_on: Option<OneOrMany<Expected>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Confirmation {
    /// The default is the step's URL without its last path segment and its query.
    pub url: Option<String>,
}

/// A reply that means done.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Expected {
    pub status: OneOrMany<u16>,
    /// The body must also contain this text.
    pub body_contains: Option<String>,
}

impl Step {
    pub fn is_delete(&self) -> bool {
        self.method.eq_ignore_ascii_case("DELETE")
    }

    pub fn interval(&self) -> Duration {
        self.interval.map_or(DEFAULT_INTERVAL, |interval| interval.0)
    }
}
