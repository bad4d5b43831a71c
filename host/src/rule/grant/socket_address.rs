//! `HOST:PORT` in a grant, checked and expanded as the origin of a URL is.

use std::fmt;

use url::{Host, Url};

use super::url_scope::{UrlScope, parse_strictly};
use crate::rule::cel::{Scope, Template};

const SCHEME: &str = "http://";

#[derive(Debug, Clone, PartialEq)]
pub struct SocketAddress {
    /// A name, or an IP address without brackets.
    pub host: String,
    pub port: u16,
    url: Url,
}

impl SocketAddress {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parsed = || {
            let port = port_of(text)?.parse().ok().filter(|port| *port != 0)?;
            let url = parse_strictly(&format!("{SCHEME}{text}")).ok().filter(|_| !text.contains(['/', '?', '#']))?;
            let host = match url.host()? {
                Host::Ipv6(address) => address.to_string(),
                host => host.to_string(),
            };
            Some(Self { host, port, url })
        };
        parsed().ok_or_else(|| "write the address as HOST:PORT, with no scheme, user or path".to_owned())
    }

    /// Whether this address, in which `*` stands for a host label, covers the other.
    pub(super) fn covers(&self, other: &Self) -> bool {
        UrlScope::parse(self.url.as_str()).is_ok_and(|scope| scope.covers(&other.url))
    }

    pub(super) fn has_wildcard(&self) -> bool {
        self.host.contains('*')
    }
}

impl fmt::Display for SocketAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.url.host_str().unwrap_or_default(), self.port)
    }
}

#[derive(Debug)]
pub(super) struct AddressTemplate(Template);

impl AddressTemplate {
    /// Also returns what it looks like once it is expanded.
    pub fn parse(text: &str, default_port: Option<u16>) -> Result<(Self, SocketAddress), String> {
        let has_port = port_of(&Template::parse(text)?.sample("0")).is_some();
        let port = default_port.filter(|_| !has_port).map(|port| format!(":{port}")).unwrap_or_default();
        let template = Template::parse(&format!("{SCHEME}{text}{port}"))?;
        // A template may stand for a port, where only digits parse.
        let sample = SocketAddress::parse(&template.sample("zz")[SCHEME.len()..].replace(":zz", ":1"))?;
        UrlScope::parse(sample.url.as_str())?;
        Ok((Self(template), sample))
    }

    pub fn expand(&self, scope: &Scope<'_>) -> Result<SocketAddress, String> {
        SocketAddress::parse(&self.0.expand_text(scope)?[SCHEME.len()..])
    }
}

fn port_of(address: &str) -> Option<&str> {
    address.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.contains(']'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Object;

    fn expand(text: &str, value: &str) -> Option<String> {
        let (template, _) = AddressTemplate::parse(text, Some(5432)).ok()?;
        template.expand(&Scope::new(&Object::new(json!({"v": value})))).ok().map(|address| address.to_string())
    }

    #[test]
    fn an_object_chooses_no_more_than_its_part_of_an_address() {
        for (text, value, expected) in [
            ("DB.example.com", "", Some("db.example.com:5432")),
            ("db:80", "", Some("db:80")),
            ("[::1]", "", Some("[::1]:5432")),
            ("db.{{ object.v }}.svc", "shop", Some("db.shop.svc:5432")),
            ("db:{{ object.v }}", "6432", Some("db:6432")),
            ("{{ object.v }}.svc:1", "other.invalid:2#", None),
            ("{{ object.v }}.svc:1", "*", None),
            ("postgres://db:5432", "", None),
            ("app@db:5432", "", None),
            ("db:5432/app", "", None),
            ("db:0", "", None),
            ("db:70000", "", None),
        ] {
            assert_eq!(expand(text, value).as_deref(), expected, "{text}");
        }
    }
}
