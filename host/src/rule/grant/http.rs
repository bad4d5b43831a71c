//! One entry of `allow.http`.

use std::path::PathBuf;

use http::header::AUTHORIZATION;
use http::{HeaderName, Method};

use super::credential::Credential;
use super::each;
use super::url_scope::UrlScope;
use crate::document::{Problem, child};
use crate::rule::cel::{Scope, Template, is_url};
use crate::rule::spec;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// These would change the framing, or send a request where its grant does not reach.
#[rustfmt::skip]
const FORBIDDEN_HEADERS: [&str; 16] = [
    "host", "connection", "content-length", "expect", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade",
    "proxy-authorization", "x-http-method", "x-http-method-override", "x-method-override",
    "x-forwarded-host", "x-original-url", "x-rewrite-url",
];

#[derive(Debug)]
pub struct HttpGrant {
    url: Template,
    pub methods: Vec<Method>,
    pub read_only: bool,
    pub headers: Vec<(HeaderName, Credential)>,
    /// User name and password.
    pub basic_auth: Option<[Credential; 2]>,
    pub ca_file: Option<PathBuf>,
}

pub fn check_header_name(name: &str) -> Result<HeaderName, String> {
    let parsed = HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header name"))?;
    // CGI-style servers read `_` as `-`.
    if FORBIDDEN_HEADERS.contains(&parsed.as_str().replace('_', "-").as_str()) {
        return Err(format!("the {name} header may not be set"));
    }
    Ok(parsed)
}

impl HttpGrant {
    pub(super) fn build(grant: spec::HttpGrant) -> Result<Self, Problem> {
        if !is_url(&grant.url) {
            return Err(Problem::new("/url", "must begin with http:// or https://, written out"));
        }
        let url = Template::parse(&grant.url).map_err(Problem::at("/url"))?;
        // A template may stand for a port, where only digits parse.
        UrlScope::parse(&url.sample("zz").replace(":zz", ":1")).map_err(Problem::at("/url"))?;
        if grant.methods.is_empty() {
            return Err(Problem::new("/methods", "needs at least one method"));
        }
        if grant.ca_file.is_some() && grant.url[..5].eq_ignore_ascii_case("http:") {
            return Err(Problem::new("/caFile", "has no effect on an http:// URL"));
        }

        let mut headers: Vec<(HeaderName, Credential)> = Vec::new();
        for (name, credential) in grant.headers {
            let at = child("/headers", &name);
            let name = check_header_name(&name).map_err(Problem::at(&at))?;
            if headers.iter().any(|(other, _)| *other == name) || (name == AUTHORIZATION && grant.basic_auth.is_some())
            {
                return Err(Problem::new(at, "this header is set twice"));
            }
            headers.push((name, Credential::build(credential).map_err(Problem::at(at))?));
        }
        let basic_auth = grant.basic_auth.map(|auth| {
            Ok([
                Credential::build(auth.username).map_err(Problem::at("/basicAuth/username"))?,
                Credential::build(auth.password).map_err(Problem::at("/basicAuth/password"))?,
            ])
        });
        Ok(Self {
            url,
            methods: each("/methods", &grant.methods, |name| method(name))?,
            read_only: grant.read_only,
            headers,
            basic_auth: basic_auth.transpose()?,
            ca_file: grant.ca_file.map(PathBuf::from),
        })
    }

    pub(super) fn scope(&self, scope: &Scope<'_>) -> Result<UrlScope, Problem> {
        self.url.expand_text(scope).and_then(|url| UrlScope::parse(&url)).map_err(Problem::at("/url"))
    }

    pub(super) fn credentials(&self) -> impl Iterator<Item = &Credential> {
        // Without `..`, so that a new field has to be considered here.
        let Self { headers, basic_auth, url: _, methods: _, read_only: _, ca_file: _ } = self;
        headers.iter().map(|(_, credential)| credential).chain(basic_auth.iter().flatten())
    }
}

fn method(name: &str) -> Result<Method, Problem> {
    let known = METHODS.iter().find(|known| known.eq_ignore_ascii_case(name)).and_then(|known| known.parse().ok());
    known.ok_or_else(|| Problem::new("", format!("{name:?} is not one of {}", METHODS.join(", "))))
}
