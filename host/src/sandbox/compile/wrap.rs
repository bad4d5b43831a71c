//! Turns a core module, as `cargo build` or `go build` writes it, into a component.

use anyhow::{Context, Result, bail};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as REACTOR,
};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};

use crate::sandbox::contract::Contract;
use crate::sandbox::link_error::{self, INVENTORY, link_error};

const WITH_INVENTORY: &str = "epilogue:inventory/plugin-with-inventory@0.1.0";

#[derive(Default)]
struct Outline<'a> {
    /// Module and name.
    imports: Vec<(&'a str, &'a str)>,
    exports: Vec<&'a str>,
    names_its_world: bool,
}

/// `module` must be valid.
pub fn component(module: &[u8]) -> Result<Vec<u8>> {
    let outline = Outline::of(module).context("damaged or incomplete WebAssembly")?;
    outline.check()?;
    let mut module = module.to_vec();
    // Go's linker cannot add the section that says which world a module was built for.
    if !outline.names_its_world {
        link_error::check_imports(outline.imports.iter().copied())?;
        let Contract { resolve, package } = Contract::parse()?;
        let has_inventory = outline.exports.iter().any(|name| name.starts_with(INVENTORY));
        let world = resolve.select_world(&[package], has_inventory.then_some(WITH_INVENTORY))?;
        wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    }
    let mut encoder = ComponentEncoder::default().module(&module).map_err(link_error)?;
    if outline.imports.iter().any(|(from, _)| *from == PREVIEW1) {
        encoder = encoder.adapter(PREVIEW1, REACTOR).map_err(link_error)?;
    }
    encoder.encode().map_err(link_error)
}

impl<'a> Outline<'a> {
    fn of(module: &'a [u8]) -> wasmparser::Result<Self> {
        let mut outline = Self::default();
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::ImportSection(section) => {
                    for import in section.into_imports() {
                        outline.imports.push(import.map(|import| (import.module, import.name))?);
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        outline.exports.push(export?.name);
                    }
                }
                Payload::CustomSection(section) => {
                    outline.names_its_world |= section.name().starts_with("component-type");
                }
                _ => {}
            }
        }
        Ok(outline)
    }

    /// Names the usual slips in building a module, which the encoder reports in its own terms.
    fn check(&self) -> Result<()> {
        for (from, name) in &self.imports {
            match *from {
                "gojs" => bail!("was built for a browser; build it with GOOS=wasip1 and -buildmode=c-shared"),
                _ if from.starts_with("__wbindgen") => bail!(
                    "imports `{name}` from JavaScript, through wasm-bindgen; find the crate with `cargo tree -i \
                     wasm-bindgen --target wasm32-unknown-unknown`, and turn off its `js` or `wasm-bindgen` feature"
                ),
                "env" => bail!(
                    "imports `{name}` from `env`, which no host provides; link the library that defines it, or remove \
                     the code that calls it"
                ),
                _ => {}
            }
        }
        if self.exports.contains(&"_start") && !self.exports.contains(&"_initialize") {
            bail!(
                "exports `_start`, so it is a program, and a plugin is a library; build it with crate-type \
                 [\"cdylib\"] in Rust, or -buildmode=c-shared in Go"
            );
        }
        let interfaces = self.exports.iter().filter_map(|name| Some(name.split_once('#')?.0));
        self.imports.iter().map(|(from, _)| *from).chain(interfaces).try_for_each(link_error::check_version)?;
        if !self.exports.iter().any(|name| name.contains(link_error::GUEST)) {
            return Err(link_error::no_guest());
        }
        Ok(())
    }
}
