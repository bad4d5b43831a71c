//! `plugin: oci://…`

use oci_client::Reference;

const SCHEME: &str = "oci://";

/// One without a digest passes here, so that its refusal can name the digest that the registry has.
pub fn parse(plugin: &str) -> Result<Reference, String> {
    let malformed = |why: &str| format!("{why}; write {SCHEME}REGISTRY/REPOSITORY@sha256:DIGEST");
    let address = plugin.strip_prefix(SCHEME).ok_or_else(|| malformed("is not a registry's address"))?;
    if !names_a_registry(address) {
        return Err(malformed("names no registry"));
    }
    if address.split_once('@').is_some_and(|(_, digest)| !is_digest(digest)) {
        return Err(malformed("the digest is not sha256: and 64 lower-case hex digits"));
    }
    address.parse().map_err(|error: oci_client::ParseError| malformed(&error.to_string()))
}

/// Where to push, with or without the scheme. The tag is `latest` if there is none.
pub fn parse_destination(text: &str) -> Result<Reference, String> {
    let malformed = |why: &str| format!("{why}; write REGISTRY/REPOSITORY:TAG");
    let address = text.strip_prefix(SCHEME).unwrap_or(text);
    if address.contains("://") {
        return Err(malformed("is a URL"));
    }
    if !names_a_registry(address) {
        return Err(malformed("names no registry"));
    }
    if address.contains('@') {
        return Err(malformed("has a digest, which the push works out itself"));
    }
    address.parse().map_err(|error: oci_client::ParseError| malformed(&error.to_string()))
}

/// As a rule's `plugin` has it.
pub fn pinned(reference: &Reference, digest: &str) -> String {
    format!("{SCHEME}{}@{digest}", reference.whole())
}

/// Docker would fill in its own hub, where nobody means to fetch or to publish code by a slip.
fn names_a_registry(address: &str) -> bool {
    address.split_once('/').is_some_and(|(registry, _)| registry.contains(['.', ':']) || registry == "localhost")
}

pub fn is_digest(text: &str) -> bool {
    let is_hex = |digits: &str| digits.len() == 64 && digits.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    text.strip_prefix("sha256:").is_some_and(is_hex)
}
