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
#[schemars(extend("x-epilogue" = {"variables": ["item", "captured"]}))]
pub struct Step {
    /// Send the request for each item of a list, until a fresh listing has none.
    pub for_each: Option<Listing>,
    pub method: String,
    pub url: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Text is sent as it is. Anything else is sent as JSON, or as a form if Content-Type says so.
    pub body: Option<Value>,
    /// The replies that mean done, in place of 2xx and, for DELETE, 404 and 410.
    pub done_on: Option<OneOrMany<Expected>>,
    /// The replies that mean that it is too early. The request is sent again after `interval`.
    pub wait_on: Option<OneOrMany<Expected>>,
    /// Values from the reply, which later steps have as captured.NAME.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, OnReply>")]
    pub capture: BTreeMap<String, String>,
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Listing {
    /// The first page.
    pub url: String,
    /// The default is the step's headers.
    pub headers: Option<BTreeMap<String, String>>,
    /// CEL for the list in a page, such as `body` or `body.items`.
    pub items: OnReply,
    /// A CEL condition on `item`. The default takes every item.
    pub r#where: Option<OnItem>,
    /// CEL for the next page's URL, or null. The default is `link`: the Link header, or else X-Total-Count and ?page=.
    pub next: Option<OnReply>,
    /// The replies to the first page that mean an empty list, for a server that says so with an error.
    pub empty_on: Option<OneOrMany<Expected>>,
}

#[derive(Hash, Deserialize, JsonSchema)]
#[schemars(inline, extend("x-epilogue" = {"cel": ["body", "headers", "status", "link", "captured"]}))]
pub struct OnReply(pub String);

#[derive(Hash, Deserialize, JsonSchema)]
#[schemars(inline, extend("x-epilogue" = {"cel": ["item", "captured"]}))]
pub struct OnItem(pub String);

/// A sort of reply.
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

    /// The source of each field that is CEL.
    pub fn expressions(&self) -> impl Iterator<Item = &String> {
        let of_listing = self.for_each.iter().flat_map(|listing| {
            [
                Some(&listing.items.0),
                listing.r#where.as_ref().map(|cel| &cel.0),
                listing.next.as_ref().map(|cel| &cel.0),
            ]
        });
        of_listing.flatten().chain(self.capture.values())
    }

    pub fn interval(&self) -> Duration {
        self.interval.map_or(DEFAULT_INTERVAL, |interval| interval.0)
    }
}
