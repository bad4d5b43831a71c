//! Which headers a plugin or a rule may set.

use std::collections::BTreeMap;

use http::HeaderName;

use super::credential::Credential;
use crate::document::{Problem, child};
use crate::rule::spec;

/// These would change the framing, or send a request where its grant does not reach.
#[rustfmt::skip]
const FORBIDDEN: [&str; 16] = [
    "host", "connection", "content-length", "expect", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade",
    "proxy-authorization", "x-http-method", "x-http-method-override", "x-method-override",
    "x-forwarded-host", "x-original-url", "x-rewrite-url",
];

pub type Headers = Vec<(HeaderName, Credential)>;

pub fn check_header_name(name: &str) -> Result<HeaderName, String> {
    let parsed = HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header name"))?;
    // CGI-style servers read `_` as `-`.
    if FORBIDDEN.contains(&parsed.as_str().replace('_', "-").as_str()) {
        return Err(format!("the {name} header may not be set"));
    }
    Ok(parsed)
}

/// `taken` are the headers that the grant sets in another way.
pub(super) fn build(written: BTreeMap<String, spec::Credential>, taken: &[HeaderName]) -> Result<Headers, Problem> {
    let mut headers = Headers::new();
    for (name, credential) in written {
        let at = child("/headers", &name);
        let name = check_header_name(&name).map_err(Problem::at(&at))?;
        if headers.iter().any(|(other, _)| *other == name) || taken.contains(&name) {
            return Err(Problem::new(at, "this header is set twice"));
        }
        headers.push((name, Credential::build(credential, &at)?));
    }
    Ok(headers)
}
