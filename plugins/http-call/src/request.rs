//! Turns a step or its poll into a request.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use epilogue_sdk::http::{Request, Response, encode};
use epilogue_sdk::{CallError, Value};

use crate::config::{Confirmation, Listing, Poll, Step};

/// A request with its defaults filled in.
#[derive(Hash)]
pub struct Call<'a> {
    pub method: String,
    pub url: &'a str,
    pub headers: &'a BTreeMap<String, String>,
    pub body: Option<&'a Value>,
}

impl<'a> Call<'a> {
    pub fn of_step(step: &'a Step) -> Self {
        Self {
            method: step.method.to_ascii_uppercase(),
            url: &step.url,
            headers: &step.headers,
            body: step.body.as_ref(),
        }
    }

    pub fn of_poll(step: &'a Step, poll: &'a Poll) -> Self {
        Self {
            method: poll.method.as_deref().unwrap_or("GET").to_ascii_uppercase(),
            url: poll.url.as_deref().unwrap_or(&step.url),
            headers: poll.headers.as_ref().unwrap_or(&step.headers),
            body: poll.body.as_ref(),
        }
    }

    pub fn of_confirmation(step: &'a Step, confirmation: &'a Confirmation) -> Self {
        let url = confirmation.url.as_deref().unwrap_or_else(|| parent(&step.url));
        Self { method: "GET".to_owned(), url, headers: &step.headers, body: None }
    }

    pub fn of_listing(listing: &'a Listing) -> Self {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        let headers = listing.headers.as_ref().unwrap_or(&NONE);
        Self { method: "GET".to_owned(), url: &listing.url, headers, body: None }
    }

    /// All that a template could stand in.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        let fields = [&self.method, self.url].into_iter().chain(self.headers.values().map(String::as_str));
        fields.map(str::to_owned).chain(self.body.map(Value::to_string))
    }

    pub fn is_form(&self) -> bool {
        self.headers.iter().any(|(name, value)| {
            name.eq_ignore_ascii_case("content-type")
                && value.to_ascii_lowercase().starts_with("application/x-www-form-urlencoded")
        })
    }

    pub fn send(&self, idempotency_key: Option<&str>) -> Result<Response, CallError> {
        let mut request = Request::new(&self.method, self.url);
        if let Some(key) = idempotency_key {
            request = request.header("Idempotency-Key", key);
        }
        request = match self.body {
            None => request,
            Some(Value::String(text)) => request.body(text.as_str()),
            Some(Value::Object(fields)) if self.is_form() => {
                let pairs: Vec<_> = fields.iter().map(|(name, value)| form_pair(name, value)).collect();
                request.body(pairs.join("&"))
            }
            Some(json) => request.json(json),
        };
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value)).send()
    }
}

/// Every request that a step spells out, with the field that it is under.
pub fn calls_of(step: &Step) -> impl Iterator<Item = (&'static str, Call<'_>)> {
    let confirmation = step.confirm_not_found.as_ref().filter(|one| one.url.is_some());
    [("", Call::of_step(step))]
        .into_iter()
        .chain(step.poll.as_ref().map(|poll| ("/poll", Call::of_poll(step, poll))))
        .chain(confirmation.map(|one| ("/confirmNotFound", Call::of_confirmation(step, one))))
        .chain(step.for_each.as_ref().map(|listing| {
            let headers = listing.headers.as_ref().unwrap_or(&step.headers);
            ("/forEach", Call { headers, ..Call::of_listing(listing) })
        }))
}

pub fn hash_of(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Reasons are public on the object, and queries often carry keys.
        let (address, _query) = self.url.split_once('?').unwrap_or((self.url, ""));
        write!(f, "{} {address}", self.method)
    }
}

/// The URL one path segment up. It ends in a slash only if `url` does, or if it is the root.
fn parent(url: &str) -> &str {
    let address = url.split(['?', '#']).next().unwrap_or_default();
    let after_scheme = address.find("://").map_or(0, |at| at + "://".len());
    let Some(root) = address[after_scheme..].find('/').map(|at| after_scheme + at) else { return address };
    let last_slash = address.trim_end_matches('/').rfind('/').unwrap_or(root).max(root);
    if last_slash == root || address.ends_with('/') { &address[..=last_slash] } else { &address[..last_slash] }
}

fn form_pair(name: &str, value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    format!("{}={}", encode(name), encode(&text))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_parent_of_a_url() {
        for (url, parent) in [
            ("https://h/v1/records/web?force=a/b", "https://h/v1/records"),
            ("https://h/v1/records/web/", "https://h/v1/records/"),
            ("https://h/v1/a%2Fb", "https://h/v1"),
            ("https://h/web", "https://h/"),
            ("https://h/", "https://h/"),
            ("https://h?id=a/b", "https://h"),
        ] {
            assert_eq!(super::parent(url), parent);
        }
    }
}
