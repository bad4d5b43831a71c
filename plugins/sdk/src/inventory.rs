//! The optional export that lists the outside resources which exist, for `epilogue leaks`.

use std::marker::PhantomData;

use crate::{Error, Result, glue, json};

#[doc(hidden)]
#[allow(missing_docs, unsafe_code)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "epilogue:inventory/inventory-alone",
        pub_export_macro: true,
        export_macro_name: "export_inventory",
        default_bindings_module: "epilogue_sdk::inventory::bindings",
    });
}

/// Implement it beside [`Plugin`](crate::Plugin), and name the type in [`inventory!`](crate::inventory!).
pub trait Inventory {
    /// The rule's `resource.inventory`.
    type Config: serde::de::DeserializeOwned + schemars::JsonSchema;

    /// One page, in a fresh instance. `cursor` is the last page's `next`, and empty at first.
    ///
    /// People delete what it lists and no object has, so fail when in doubt.
    fn list(config: Self::Config, cursor: &str) -> Result<Page>;
}

/// Some of the ids.
#[derive(Debug, Default)]
pub struct Page {
    /// Each as a rule's `resource.id` gives it.
    pub ids: Vec<String>,
    /// Where to go on, in up to 16 KiB. `None` on the last page.
    pub next: Option<String>,
}

#[doc(hidden)]
pub struct Export<I>(PhantomData<I>);

impl<I: Inventory> bindings::exports::epilogue::inventory::inventory::Guest for Export<I> {
    fn config_schema() -> String {
        schemars::schema_for!(I::Config).as_value().to_string()
    }

    fn list_page(config: String, cursor: String) -> Result<String, String> {
        glue::log_panics();
        let page = glue::parse(&config).map_err(Error::from).and_then(|config| I::list(config, &cursor));
        page.map(|Page { ids, next }| json!({"ids": ids, "next": next}).to_string()).map_err(|error| error.to_string())
    }
}

/// Exports an [`Inventory`].
#[macro_export]
macro_rules! inventory {
    ($inventory:ty) => {
        const _: () = {
            #[allow(dead_code)]
            type Guest = $crate::inventory::Export<$inventory>;

            #[cfg(target_arch = "wasm32")]
    $crate::inventory::bindings::export_inventory!(Guest with_types_in $crate::inventory::bindings);
        };
    };
}
