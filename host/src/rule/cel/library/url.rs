//! URLs, read as Go reads them. The url crate would drop default ports, fold case and resolve `..`.

use std::collections::HashMap;
use std::fmt;
use std::net::Ipv6Addr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::registry::{Declared, Registry, Text, functions, not_a, opaque_type};

#[rustfmt::skip]
const ESCAPED_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'$').remove(b'&').remove(b'+').remove(b',')
    .remove(b'/').remove(b':').remove(b';').remove(b'=').remove(b'@');

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Url {
    text: String,
    scheme: String,
    /// With its port.
    host: String,
    path: String,
    query: String,
}

opaque_type!(Url, "kubernetes.URL");

pub fn declare(registry: &mut Registry) -> Declared {
    functions! { registry;
        function "url"(text: Text) => Url::parse(&text).ok_or_else(|| not_a("an absolute URL or path", &text))?;
        function "isURL"(text: Text) => Url::split(&text, true).is_some();
        method "getScheme"(url: Url) => url.scheme;
        method "getHost"(url: Url) => url.host;
        method "getHostname"(url: Url) => split_port(&url.host).0.trim_start_matches('[').trim_end_matches(']').to_owned();
        method "getPort"(url: Url) => split_port(&url.host).1.to_owned();
        method "getEscapedPath"(url: Url) => url.escaped_path();
        method "getQuery"(url: Url) => url.parameters();
    }
    Ok(())
}

impl Url {
    /// Kubernetes checks the text as the target of a request, which has no fragment, and then reads it as any URL.
    fn parse(text: &str) -> Option<Self> {
        Self::split(text, true)?;
        let (before, fragment) = text.split_once('#').unwrap_or((text, ""));
        decode(fragment)?;
        let url = Self::split(before, false)?;
        Some(Self { text: format!("{}{}", url.scheme, &text[url.scheme.len()..]), ..url })
    }

    fn split(text: &str, is_request: bool) -> Option<Self> {
        if text.bytes().any(|byte| byte.is_ascii_control()) {
            return None;
        }
        let is_scheme = |scheme: &str| scheme.starts_with(|c: char| c.is_ascii_alphabetic()) && has_only(scheme, "+-.");
        let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
        let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url = Self { scheme: scheme.to_ascii_lowercase(), query: query.to_owned(), ..Self::default() };
        if !path.starts_with('/') && text != "*" {
            // As in `mailto:a@example.com`, which has neither host nor path.
            return (!scheme.is_empty()).then_some(url);
        }
        let may_have_a_host = !scheme.is_empty() || !(is_request || path.starts_with("///"));
        if let Some(rest) = path.strip_prefix("//").filter(|_| may_have_a_host) {
            let authority;
            (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            url.host = host_of(authority)?;
        }
        decode(path).map(|_| Self { path: path.to_owned(), ..url })
    }

    /// A path that needs no escaping stays as it is written.
    fn escaped_path(&self) -> String {
        if has_only(&self.path, "-_.~$&+,/:;=@!'()*[]%") {
            return self.path.clone();
        }
        percent_encode(&decode(&self.path).unwrap_or_default(), ESCAPED_IN_A_PATH).to_string()
    }

    /// Parameters that are not well formed are left out.
    fn parameters(&self) -> HashMap<String, Vec<String>> {
        let mut parameters = HashMap::<_, Vec<_>>::new();
        let text = |part: &str| Some(String::from_utf8_lossy(&decode(&part.replace('+', " "))?).into_owned());
        for pair in self.query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';')) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            if let Some((name, value)) = text(name).zip(text(value)) {
                parameters.entry(name).or_default().push(value);
            }
        }
        parameters
    }

    pub fn text_length(&self) -> usize {
        self.text.len()
    }
}

fn host_of(authority: &str) -> Option<String> {
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    decode(user).filter(|_| has_only(user, "-._:~!$&'()*+,;=%@"))?;
    let is_well_formed = match split_port(host).0.strip_prefix('[') {
        Some(inner) => inner.strip_suffix(']')?.split("%25").next()?.parse::<Ipv6Addr>().is_ok(),
        None => !host.contains(':') || split_port(host).0 != host,
    };
    // Only what is not ASCII may be escaped, and the `%` before a zone.
    let escapes_ascii = host.split('%').skip(1).any(|rest| rest < "8" && !rest.starts_with("25"));
    let ascii: String = host.chars().filter(char::is_ascii).collect();
    let is_legal = is_well_formed && !escapes_ascii && has_only(&ascii, "-_.~!$&'()*+,;=:[]<>\"%");
    Some(String::from_utf8_lossy(&decode(host).filter(|_| is_legal)?).into_owned())
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit())).unwrap_or((host, ""))
}

/// Whether it is made of ASCII letters, digits and these marks.
fn has_only(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

/// `None` if a `%` begins no escape.
fn decode(text: &str) -> Option<Vec<u8>> {
    let is_escape = |rest: &str| rest.as_bytes().get(..2).is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit));
    text.split('%').skip(1).all(is_escape).then(|| percent_decode_str(text).collect())
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
