//! Says why a WebAssembly file is not a plugin for this host, and what to do about it.

use anyhow::{Error, Result, anyhow, bail};
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

use super::contract::Contract;

const NAMESPACE: &str = "epilogue:";
const PACKAGE: &str = "epilogue:plugin";
pub const GUEST: &str = "epilogue:plugin/guest";
pub const GUEST_INTERFACE: &str = "epilogue:plugin/guest@0.1.0";
pub const INVENTORY: &str = "epilogue:inventory/inventory@0.1.0";
const FIX: &str = "build it against the world `plugin` of epilogue:plugin@0.1.0, as the SDK does";
const WASI_PACKAGES: [&str; 7] =
    ["wasi:cli", "wasi:clocks", "wasi:filesystem", "wasi:http", "wasi:io", "wasi:random", "wasi:sockets"];

pub fn link_error(cause: impl std::fmt::Display) -> Error {
    anyhow!("does not fit this host: {cause:#}; {FIX}")
}

pub fn no_guest() -> Error {
    anyhow!("does not export {GUEST_INTERFACE}; {FIX}, and in Rust name the plugin's type in `plugin!`")
}

/// Refuses an import or export from a version of the contract, or of WASI, that this host does not have.
pub fn check_version(item: &str) -> Result<()> {
    let (package, version) = package_and_version(item);
    let is_on = |track: &str| version.strip_prefix(track).is_some_and(|patch| patch.parse::<u32>().is_ok());
    if package == PACKAGE && !is_on("0.1.") {
        bail!("uses {item}, and this host has version 0.1 of the contract; use a host that has that version, or {FIX}");
    }
    if WASI_PACKAGES.contains(&package) && !is_on("0.2.") {
        bail!("uses {item}, and this host has WASI 0.2; build it for any WASI 0.2.x");
    }
    Ok(())
}

/// Refuses what a later contract has added. Each import is an interface, and a function or a resource in it.
pub fn check_imports<'a>(imports: impl Iterator<Item = (&'a str, &'a str)>) -> Result<()> {
    let contract = Contract::parse()?;
    let is_missing = |(interface, item): &(&str, &str)| {
        let name = interface.split('@').next().unwrap_or_default();
        name.starts_with(NAMESPACE) && !contract.has(name, item.trim_start_matches("[resource-drop]"))
    };
    let missing: Vec<_> =
        imports.filter(is_missing).map(|(interface, item)| format!("`{item}` from {interface}")).collect();
    if !missing.is_empty() {
        bail!(
            "needs a newer host: it imports {}, which this host ({}) does not have; upgrade the host, or {FIX}",
            missing.join(" and "),
            env!("CARGO_PKG_VERSION")
        );
    }
    Ok(())
}

/// Words a failure to link.
pub fn explain(component: &Component, cause: wasmtime::Error) -> Error {
    let (engine, outline) = (component.engine(), component.component_type());
    let imports: Vec<_> = outline.imports(engine).map(|(name, _)| name).collect();
    let exports: Vec<_> = outline.exports(engine).map(|(name, _)| name).collect();
    if let Err(error) = imports.iter().chain(&exports).copied().try_for_each(check_version) {
        return error;
    }
    if !exports.iter().any(|name| name.starts_with(GUEST)) {
        return no_guest();
    }
    let mut items = Vec::new();
    for (interface, import) in outline.imports(engine) {
        let ComponentItem::ComponentInstance(instance) = import.ty else { continue };
        // Plain types need nothing from the host.
        let needed = instance.exports(engine).filter(|(_, item)| !matches!(item.ty, ComponentItem::Type(_)));
        items.extend(needed.map(|(name, _)| (interface, name.to_owned())));
    }
    if let Err(error) = check_imports(items.iter().map(|(interface, item)| (*interface, item.as_str()))) {
        return error;
    }
    let cause = format!("{cause:#}");
    let is_foreign = |name: &str| {
        let (package, _) = package_and_version(name);
        package != PACKAGE && !WASI_PACKAGES.contains(&package)
    };
    match imports.iter().find(|name| is_foreign(name) && cause.contains(&format!("`{name}`"))) {
        Some(name) => anyhow!(
            "imports {name}, which this host does not provide; a plugin may import only {PACKAGE} and WASI 0.2 ({}), \
             so remove the code that uses it",
            WASI_PACKAGES.join(", ")
        ),
        None => link_error(cause),
    }
}

fn package_and_version(item: &str) -> (&str, &str) {
    let (name, version) = item.split_once('@').unwrap_or((item, ""));
    (name.split_once('/').map_or(name, |(package, _)| package), version)
}
