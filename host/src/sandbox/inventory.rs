//! The optional export `inventory`, for which the host probes.

use serde::Deserialize;
use wasmtime::component::Func;
use wasmtime::{Result, Store, format_err};

use super::engines::InstanceSlot;
use super::imports::State;
use super::link_error::INVENTORY;

#[derive(Deserialize)]
pub struct InventoryPage {
    pub ids: Vec<String>,
    #[serde(default)]
    pub next: Option<String>,
}

type ListPage<'a> = (&'a str, &'a str);
type Listed = (Result<String, String>,);

/// The JSON text of the inventory's schema, or `None` if the plugin does not export one.
pub async fn schema(slot: &InstanceSlot<'_>, store: &mut Store<State>) -> Result<Option<String>> {
    let Some([schema, list_page]) = exports(slot, store).await? else { return Ok(None) };
    list_page.typed::<ListPage<'_>, Listed>(&*store)?;
    Ok(Some(schema.typed::<(), (String,)>(&*store)?.call_async(store, ()).await?.0))
}

pub async fn page(
    slot: &InstanceSlot<'_>,
    store: &mut Store<State>,
    config: &str,
    cursor: &str,
) -> Result<Result<String, String>> {
    let [_, list_page] = exports(slot, store).await?.ok_or_else(|| format_err!("it has no inventory"))?;
    Ok(list_page.typed::<ListPage<'_>, Listed>(&*store)?.call_async(store, (config, cursor)).await?.0)
}

async fn exports(slot: &InstanceSlot<'_>, store: &mut Store<State>) -> Result<Option<[Func; 2]>> {
    let linked = slot.plugin.instance_pre();
    let Some(interface) = linked.component().get_export_index(None, INVENTORY) else { return Ok(None) };
    let instance = linked.instantiate_async(&mut *store).await?;
    let mut export = |name| {
        let index = linked.component().get_export_index(Some(&interface), name);
        index.and_then(|index| instance.get_func(&mut *store, index)).ok_or_else(|| format_err!("no `{name}`"))
    };
    Ok(Some([export("config-schema")?, export("list-page")?]))
}
