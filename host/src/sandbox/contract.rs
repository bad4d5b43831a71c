//! The contract as this host has it.

use anyhow::Result;
use wit_parser::{PackageId, Resolve};

const WIT: &str = include_str!("../../../wit/plugin.wit");

pub struct Contract {
    pub resolve: Resolve,
    pub package: PackageId,
}

impl Contract {
    pub fn parse() -> Result<Self> {
        let mut resolve = Resolve::default();
        let package = resolve.push_str("plugin.wit", WIT)?;
        Ok(Self { resolve, package })
    }

    /// Whether an interface, such as `epilogue:plugin/tcp`, has a function or a type of this name.
    pub fn has(&self, interface: &str, item: &str) -> bool {
        self.resolve.interfaces.iter().any(|(id, ours)| {
            self.resolve.id_of(id).is_some_and(|name| name.split('@').next() == Some(interface))
                && (ours.functions.contains_key(item) || ours.types.contains_key(item))
        })
    }
}
