//! Which names are legal, and which are Epilogue's.

pub(super) const DOMAIN: &str = "epilogue.dev";

/// Whether a finalizer, label or annotation key is in Epilogue's domain.
pub fn is_ours(key: &str) -> bool {
    is_in_domain(key, DOMAIN)
}

fn is_in_domain(key: &str, domain: &str) -> bool {
    let rest = key.split_once('/').and_then(|(prefix, _)| prefix.strip_suffix(domain));
    rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// The namespace and the name of a team's rule. No other rule's name can have the slash.
pub fn of_team(rule: &str) -> Option<(&str, &str)> {
    rule.split_once('/')
}

pub fn check_rule(name: &str) -> Result<(), String> {
    if name.len() > 63 {
        return Err(format!("has {} characters, and the name in a finalizer may have at most 63", name.len()));
    }
    if !is_dns_subdomain(name) {
        return Err(format!(
            "{name:?} cannot be part of a finalizer; use lower-case letters, digits, '-' and '.', with a letter or digit at each end"
        ));
    }
    Ok(())
}

pub fn check_plugin(name: &str) -> Result<(), String> {
    if let Some(stem) = name.strip_suffix(".wasm") {
        return Err(format!("give the name without the extension: {stem}"));
    }
    if !is_name(name) {
        return Err(format!("{name:?} is not a plugin name; give NAME for a file NAME.wasm beside the rule"));
    }
    Ok(())
}

pub fn check_finalizer(name: &str, added_by_us: bool) -> Result<(), String> {
    let belongs_to_kubernetes = ["kubernetes", "orphan", "foregroundDeletion"].contains(&name)
        || is_in_domain(name, "kubernetes.io")
        || is_in_domain(name, "k8s.io");
    if belongs_to_kubernetes {
        return Err(format!("{name} belongs to Kubernetes itself"));
    }
    if !is_qualified_name(name) {
        return Err(format!(
            "{name:?} is not a legal finalizer; write DOMAIN/NAME, where NAME has at most 63 letters, digits, '-', '_' and '.'"
        ));
    }
    if added_by_us && !name.contains('/') {
        return Err(format!("a finalizer that Epilogue adds needs a domain, as in example.com/{name}"));
    }
    Ok(())
}

pub fn is_api_version(text: &str) -> bool {
    match text.split_once('/') {
        Some((group, version)) => is_dns_subdomain(group) && is_dns_label(version),
        None => text == "v1",
    }
}

/// A label key, or a finalizer.
pub fn is_qualified_name(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_name(name),
        None => is_name(text),
    }
}

/// A non-empty label value, or the last part of a qualified name.
pub fn is_name(text: &str) -> bool {
    is_token(text, |b| b.is_ascii_alphanumeric(), b"-_.")
}

/// A namespace's name.
pub fn is_dns_label(text: &str) -> bool {
    is_token(text, |b| b.is_ascii_lowercase() || b.is_ascii_digit(), b"-")
}

pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

fn is_token(text: &str, is_edge: impl Fn(u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.len() <= 63
        && [bytes.first(), bytes.last()].iter().all(|edge| edge.is_some_and(|b| is_edge(*b)))
        && bytes.iter().all(|b| is_edge(*b) || inner.contains(b))
}
