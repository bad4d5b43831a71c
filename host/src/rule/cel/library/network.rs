//! IP addresses and CIDR ranges.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use super::registry::{Declared, Registry, Text, functions, not_a, opaque_type};

#[derive(Debug, Clone, PartialEq, Eq)]
struct Ip(IpAddr);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Cidr(IpNet);

opaque_type!(Ip, "net.IP");
opaque_type!(Cidr, "net.CIDR");

pub fn declare(registry: &mut Registry) -> Declared {
    functions! { registry;
        function "ip"(text: Text) => Ip::parse(&text)?;
        function "isIP"(text: Text) => Ip::parse(&text).is_ok();
        function "ip.isCanonical"(text: Text) => Ip::parse(&text)?.to_string() == *text;
        function "string"(ip: Ip) => ip.to_string();
        method "family"(ip: Ip) => if ip.0.is_ipv4() { 4_i64 } else { 6 };
        method "isUnspecified"(ip: Ip) => ip.0.is_unspecified();
        method "isLoopback"(ip: Ip) => ip.0.is_loopback();
        method "isLinkLocalMulticast"(ip: Ip) => ip.is_link_local_multicast();
        method "isLinkLocalUnicast"(ip: Ip) => ip.is_link_local_unicast();
        method "isGlobalUnicast"(ip: Ip) => ip.is_global_unicast();

        function "cidr"(text: Text) => Cidr::parse(&text)?;
        function "isCIDR"(text: Text) => Cidr::parse(&text).is_ok();
        function "string"(cidr: Cidr) => cidr.to_string();
        method "containsIP"(cidr: Cidr, ip: Ip) => cidr.0.contains(&ip.0);
        method "containsIP"(cidr: Cidr, text: Text) => cidr.0.contains(&Ip::parse(&text)?.0);
        method "containsCIDR"(cidr: Cidr, other: Cidr) => cidr.0.contains(&other.0);
        method "containsCIDR"(cidr: Cidr, text: Text) => cidr.0.contains(&Cidr::parse(&text)?.0);
        method "ip"(cidr: Cidr) => Ip(cidr.0.addr());
        method "masked"(cidr: Cidr) => Cidr(cidr.0.trunc());
        method "prefixLength"(cidr: Cidr) => i64::from(cidr.0.prefix_len());
    }
    Ok(())
}

impl Ip {
    /// Kubernetes refuses an IPv4 address that is written as IPv6, since programs disagree on what it means.
    fn parse(text: &str) -> Result<Self, String> {
        let address = text.parse::<IpAddr>().ok().filter(|address| address.to_canonical() == *address);
        address.map(Self).ok_or_else(|| not_a("an IP address", text))
    }

    fn is_link_local_multicast(&self) -> bool {
        match self.0 {
            IpAddr::V4(address) => address.octets().starts_with(&[224, 0, 0]),
            IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
        }
    }

    fn is_link_local_unicast(&self) -> bool {
        match self.0 {
            IpAddr::V4(address) => address.is_link_local(),
            IpAddr::V6(address) => address.is_unicast_link_local(),
        }
    }

    /// Private addresses count too.
    fn is_global_unicast(&self) -> bool {
        let is_broadcast = matches!(self.0, IpAddr::V4(address) if address.is_broadcast());
        let is_local = self.0.is_unspecified() || self.0.is_loopback() || self.is_link_local_unicast();
        !(is_local || is_broadcast || self.0.is_multicast())
    }
}

impl Cidr {
    /// The crate's own parser would take leading zeros.
    fn parse(text: &str) -> Result<Self, String> {
        let range = text.split_once('/').and_then(|(address, bits)| {
            let length = bits.parse::<u8>().ok().filter(|length| length.to_string() == bits)?;
            IpNet::new(Ip::parse(address).ok()?.0, length).ok()
        });
        range.map(Self).ok_or_else(|| not_a("a CIDR range", text))
    }
}

impl fmt::Display for Ip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
