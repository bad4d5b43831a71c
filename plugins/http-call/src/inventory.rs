//! Lists the ids that exist, from a list like that of `forEach`.

use std::collections::BTreeMap;

use epilogue_sdk::config::OneOrMany;
use epilogue_sdk::inventory::Page;
use epilogue_sdk::{Error, Result, Value, cel};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::captured::Captured;
use crate::config::{Expected, Listing, OnItem, OnReply};
use crate::listing::Lister;
use crate::request::hash_of;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    /// The first page.
    url: String,
    headers: Option<BTreeMap<String, String>>,
    /// CEL for the list in a page, such as `body` or `body.items`.
    items: OnReply,
    /// CEL for an item's id, such as `item.name`.
    id: OnItem,
    /// A CEL condition on `item`. The default takes every item.
    r#where: Option<OnItem>,
    /// CEL for the next page's URL, or null. The default is `link`.
    next: Option<OnReply>,
    /// The replies to the first page that mean an empty list.
    empty_on: Option<OneOrMany<Expected>>,
}

pub fn list(Config { url, headers, items, id, r#where, next, empty_on }: Config, cursor: &str) -> Result<Page> {
    // The items so far, the hash of the last page's, and the URL.
    let mut parts = cursor.splitn(3, ' ');
    let mut listed = parts.next().and_then(|count| count.parse().ok()).unwrap_or_default();
    let (last, at) = (parts.next(), parts.next().unwrap_or(&url).to_owned());
    let nothing = Captured::default();
    let lister = Lister::of_inventory(Listing { url, headers, items, r#where, next, empty_on }, &nothing);
    let page = lister.page(&at, cursor.is_empty())?;
    let hash = hash_of(&page.items).to_string();
    if !page.items.is_empty() && last == Some(&hash) {
        return Err(Error::stalled("it repeats the last one, so the pages form a loop"));
    }
    let (items, next) = lister.advance(&at, page, &mut listed)?;
    let id_of = |item: &Value| match cel::evaluate("/id", &nothing.with_item(item))? {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(Error::stalled(format!("`{}` is neither text nor a number for an item", id.0))),
    };
    Ok(Page {
        ids: items.iter().map(id_of).collect::<Result<_>>()?,
        next: next.map(|url| format!("{listed} {hash} {url}")),
    })
}
