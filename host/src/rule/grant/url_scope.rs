//! Which URLs a grant covers.

use percent_encoding::percent_decode;
use url::{Host, Url};

use crate::rule::cel::is_url;

const MAX_URL_BYTES: usize = 16 << 10;

/// Parses a URL, and refuses the forms that a server might read differently from us.
pub fn parse_strictly(text: &str) -> Result<Url, String> {
    if text.len() > MAX_URL_BYTES {
        return Err(format!("a URL may have at most {MAX_URL_BYTES} bytes"));
    }
    let rest = text.split_once("://").filter(|_| is_url(text)).ok_or("a URL must begin with http:// or https://")?.1;
    if text.contains(|c: char| c.is_control() || c == '\\') || text.ends_with(' ') {
        return Err("a URL may not have control characters, backslashes or a space at its end".to_owned());
    }
    // The parser resolves dot segments, so they have to be found first.
    let address = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = address.split_once('/').unwrap_or((address, ""));
    if authority.contains('@') {
        return Err("a URL may not have user info; use the grant's basicAuth".to_owned());
    }
    if authority.is_empty() {
        return Err("a URL needs a host".to_owned());
    }
    if may_climb(path) {
        return Err("a URL may not have dot segments, plain or encoded".to_owned());
    }
    Url::parse(text).map_err(|error| format!("not a valid URL: {error}"))
}

/// Whether any server or chain of proxies could find `.` or `..` in this path.
fn may_climb(path: &str) -> bool {
    const MOST_DECODINGS: usize = 4;
    let mut path = path.as_bytes().to_vec();
    for _ in 0..=MOST_DECODINGS {
        // Windows servers split at backslashes, and Java's drop `;parameters`.
        let is_dots = |segment: &[u8]| {
            let name = segment.split(|byte| b";?#\0".contains(byte)).next().unwrap_or_default();
            matches!(name.trim_ascii(), b"." | b"..")
        };
        if path.split(|byte| b"/\\".contains(byte)).any(is_dots) {
            return true;
        }
        let decoded: Vec<u8> = percent_decode(&path).collect();
        if decoded == path {
            return false;
        }
        path = decoded;
    }
    true
}

/// An origin and a path prefix.
#[derive(Debug, Clone)]
pub struct UrlScope {
    url: Url,
    prefix: Vec<Vec<u8>>,
}

impl UrlScope {
    pub fn parse(text: &str) -> Result<Self, String> {
        let url = parse_strictly(text)?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err("a grant covers an origin and a path; leave out the query and the fragment".to_owned());
        }
        if url.domain().is_some_and(|domain| domain.split('.').any(|label| label != "*" && label.contains('*'))) {
            return Err("* must stand for a whole host label, as in https://*.example.com".to_owned());
        }
        if url.path().contains('*') {
            return Err("* does not work in a path; a grant already covers everything below its path".to_owned());
        }
        let mut prefix: Vec<_> = segments(&url).collect();
        prefix.pop_if(|last| last.is_empty());
        Ok(Self { url, prefix })
    }

    /// `url` must come from [`parse_strictly`].
    pub fn covers(&self, url: &Url) -> bool {
        let same_host = match (self.url.host(), url.host()) {
            (Some(Host::Domain(pattern)), Some(Host::Domain(host))) => {
                pattern.split('.').count() == host.split('.').count()
                    && pattern
                        .split('.')
                        .zip(host.split('.'))
                        .all(|(want, label)| want == label || (want == "*" && !label.is_empty()))
            }
            (ours, theirs) => ours == theirs,
        };
        same_host
            && self.url.scheme() == url.scheme()
            && self.url.port_or_known_default() == url.port_or_known_default()
            && segments(url).take(self.prefix.len()).eq(self.prefix.iter().cloned())
    }

    /// Of two scopes that cover a URL, the narrower has the greater value.
    pub fn narrowness(&self) -> (usize, bool) {
        (self.prefix.len(), !self.url.domain().is_some_and(|domain| domain.contains('*')))
    }
}

fn segments(url: &Url) -> impl Iterator<Item = Vec<u8>> {
    url.path_segments().into_iter().flatten().map(|segment| percent_decode(segment.as_bytes()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(grant: &str, url: &str) -> bool {
        parse_strictly(url).is_ok_and(|url| UrlScope::parse(grant).unwrap().covers(&url))
    }

    #[test]
    fn a_path_is_a_prefix_of_whole_segments() {
        let allows = |path| allows("https://h.example/v1/records/", &format!("https://h.example{path}"));
        for path in [
            "/v1/records",
            "/v1/records/",
            "/v1/records/a/b?x=../y",
            "/v1/%72ecords/a",
            "/v1/records/a%2Fb",
            "/v1/records/a..b",
        ] {
            assert!(allows(path), "{path}");
        }
        for path in [
            "/v1",
            "/v1/records2",
            "/v1%2Frecords/a",
            "/v1/records%2Fa",
            "//v1/records",
            "/v1/records/../x",
            "/v1/records/./a",
            "/v1/records/%2e%2E/x",
            "/v1/records/..%2Fx",
            "/v1/records/%252e%252e%252fx",
            "/v1/records/..%5Cx",
            "/v1/records/..;/x",
            "/v1/records\\..\\x",
            "/v1/records/.\t./x",
            "/x/../v1/records/a",
            "/v1/records/.. ",
        ] {
            assert!(!allows(path), "{path}");
        }
    }

    #[test]
    fn an_origin_matches_once_parsed() {
        let allows = |url| allows("https://*.example.com", url);
        for url in ["https://a.example.com", "HTTPS://A.Example.COM:443/x"] {
            assert!(allows(url), "{url}");
        }
        for url in [
            "http://a.example.com",
            "https://a.example.com:444",
            "https://example.com",
            "https://a.b.example.com",
            "https://.example.com",
            "https://a.example.com.other.invalid",
            "https://a.example.com@other.invalid",
            "https://u:p@a.example.com",
            "https://other.invalid#.example.com",
            "https:///a.example.com",
            "ftp://a.example.com",
        ] {
            assert!(!allows(url), "{url}");
        }
    }

    #[test]
    fn a_wildcard_matches_no_address() {
        assert!(!allows("http://*.*.*.*", "http://127.0.0.1"));
        assert!(!allows("http://*", "http://[::1]"));
    }
}
