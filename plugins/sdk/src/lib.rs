//! Write an Epilogue plugin: implement [`Plugin`], name it in [`plugin!`], and build with
//! `cargo build --release --target wasm32-unknown-unknown`.
//! The README beside this crate has an example.

#![warn(missing_docs)]

pub mod cel;
pub mod config;
mod error;
#[doc(hidden)]
pub mod glue;
pub mod http;
pub mod inventory;
pub mod kubernetes;
pub mod log;
mod needs;
mod outcome;
pub mod sql;
mod system;
mod target;
pub mod tcp;

pub use config::ConfigError;
pub use error::{CallError, Error, ErrorKind, Result};
pub use needs::Needs;
pub use outcome::{Outcome, name_some};
pub use serde_json::{Value, json};
pub use system::clock;
pub use target::{Cause, Checkpoint, Target};

#[doc(hidden)]
#[allow(missing_docs, unsafe_code)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        pub_export_macro: true,
        default_bindings_module: "epilogue_sdk::bindings",
    });
}

use bindings::epilogue::plugin as host;

/// The cleanup for one sort of thing.
pub trait Plugin {
    /// The rule's `config`, or [`config::NoConfig`].
    type Config: serde::de::DeserializeOwned + schemars::JsonSchema;

    /// The access that the plugin needs under every config. Leave out what only some configs use.
    fn needs() -> Needs {
        Needs::default()
    }

    /// Vets a config when its rule loads. Strings still hold their `{{ }}` templates.
    fn check(_config: &Self::Config) -> Result<(), ConfigError> {
        Ok(())
    }

    /// Runs at least once, and may be stopped at any point: what is already gone is success.
    fn cleanup(target: &Target, config: Self::Config) -> Result<Outcome>;
}

/// Exports a [`Plugin`] under the crate's name, version and description.
#[macro_export]
macro_rules! plugin {
    ($plugin:ty) => {
        const _: () = {
            struct Exported;

            impl $crate::glue::Package for Exported {
                type Plugin = $plugin;
                const NAME: &str = env!("CARGO_PKG_NAME");
                const VERSION: &str = env!("CARGO_PKG_VERSION");
                const DESCRIPTION: &str = env!("CARGO_PKG_DESCRIPTION");
            }

            #[allow(dead_code)]
            type Guest = $crate::glue::Export<Exported>;

            // Native linkers refuse the export names, and unit tests build natively.
            #[cfg(target_arch = "wasm32")]
    $crate::bindings::export!(Guest with_types_in $crate::bindings);
        };
    };
}
