//! One entry of `allow.http`.

use std::sync::Arc;

use http::Method;
use http::header::AUTHORIZATION;

use super::auth::Auth;
use super::credential::{Credential, Source};
use super::each;
use super::headers::{self, Headers};
use super::tls::Tls;
use super::url_scope::UrlScope;
use crate::document::Problem;
use crate::rule::cel::{Scope, Template, is_url};
use crate::rule::spec;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

#[derive(Debug)]
pub struct HttpGrant {
    url: Template,
    /// For a URL without a template, which then need not be parsed for each attempt.
    fixed_scope: Option<Arc<UrlScope>>,
    pub methods: Vec<Method>,
    pub read_only: bool,
    pub headers: Headers,
    pub query: Vec<(String, Credential)>,
    /// User name and password.
    pub basic_auth: Option<[Credential; 2]>,
    pub auth: Option<Auth>,
    pub tls: Tls,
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
        let tls = tls(grant.tls, grant.ca_file, &grant.url)?;
        let basic_auth = grant.basic_auth.map(|auth| {
            Ok([
                Credential::build(auth.username, "/basicAuth/username")?,
                Credential::build(auth.password, "/basicAuth/password")?,
            ])
        });
        let auth = grant.auth.map(Auth::build).transpose()?;
        let mut taken = Vec::from_iter(auth.as_ref().map(Auth::header));
        if basic_auth.is_some() {
            if taken.contains(&AUTHORIZATION) {
                return Err(Problem::new("/basicAuth", "cannot go with `auth`, which sets the same header"));
            }
            taken.push(AUTHORIZATION);
        }
        Ok(Self {
            fixed_scope: url.literal().and_then(|url| UrlScope::parse(url).ok()).map(Arc::new),
            url,
            methods: each("/methods", &grant.methods, |name| method(name))?,
            read_only: grant.read_only,
            headers: headers::build(grant.headers, &taken)?,
            query: Credential::by_name(grant.query, "/query")?,
            basic_auth: basic_auth.transpose()?,
            auth,
            tls,
        })
    }

    pub(super) fn scope(&self, scope: &Scope<'_>) -> Result<Arc<UrlScope>, Problem> {
        if let Some(fixed) = &self.fixed_scope {
            return Ok(fixed.clone());
        }
        self.url.expand_text(scope).and_then(|url| UrlScope::parse(&url)).map(Arc::new).map_err(Problem::at("/url"))
    }

    pub fn credentials(&self) -> impl Iterator<Item = &Credential> {
        // Without `..`, so that a new field has to be considered here.
        let Self { headers, query, basic_auth, auth, tls, url: _, fixed_scope: _, methods: _, read_only: _ } = self;
        let named = headers.iter().map(|(_, value)| value).chain(query.iter().map(|(_, value)| value));
        named.chain(basic_auth.iter().flatten()).chain(auth.iter().flat_map(Auth::credentials)).chain(tls.credentials())
    }
}

fn tls(written: Option<spec::Tls>, ca_file: Option<String>, url: &str) -> Result<Tls, Problem> {
    let pointer = if ca_file.is_some() { "/caFile" } else { "/tls" };
    let mut tls = Tls::build(written.unwrap_or_default())?;
    if let Some(file) = ca_file
        && tls.ca.replace(Credential { prefix: String::new(), source: Source::File(file.into()) }).is_some()
    {
        return Err(Problem::new(pointer, "cannot go with tls.ca"));
    }
    if tls.credentials().next().is_some() && url[..5].eq_ignore_ascii_case("http:") {
        return Err(Problem::new(pointer, "has no effect on an http:// URL"));
    }
    Ok(tls)
}

fn method(name: &str) -> Result<Method, Problem> {
    let known = METHODS.iter().find(|known| known.eq_ignore_ascii_case(name)).and_then(|known| known.parse().ok());
    known.ok_or_else(|| Problem::new("", format!("{name:?} is not one of {}", METHODS.join(", "))))
}
