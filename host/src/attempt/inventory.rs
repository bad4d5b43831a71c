//! One listing of a rule's inventory, page by page.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::capability::{Effects, Granted, Guard, MASK};
use crate::catalog::LoadedRule;
use crate::object::Object;
use crate::reply_budget::ReplyRoom;
use crate::rule::{Reserved, Resource};
use crate::sandbox::{AttemptContext, InventoryPage};

const MOST_IDS: usize = 1_000_000;
const MOST_ID_BYTES: usize = 64 << 20;
const MOST_PAGES: usize = 100_000;
const MAX_CURSOR_BYTES: usize = 16 << 10;

/// All the ids, or else why they cannot all be had. `progress` gets their number after each page.
pub async fn list_inventory(
    LoadedRule { rule, cleaner, cpu_share, reply_share, .. }: &LoadedRule,
    effects: Arc<dyn Effects>,
    reserved: Arc<Reserved>,
    progress: impl Fn(usize),
) -> Result<BTreeSet<String>, String> {
    let cleaner = cleaner.as_ref().map_err(|fault| format!("the rule cannot run: {fault}"))?;
    let config = cleaner.inventory.as_ref().ok_or("the rule has no resource.inventory")?;
    let (mut ids, mut bytes, mut cursor, mut cursors) = (BTreeSet::new(), 0, String::new(), HashSet::new());
    for number in 1..=MOST_PAGES {
        let nothing = Arc::new(Object::new(Value::Null));
        let guard = Guard::new(nothing.clone(), reserved.clone(), effects.host_namespace());
        let room = ReplyRoom::new(reply_share.clone());
        let granted = Arc::new(Granted::new(effects.clone(), rule.grants.for_inventory(), guard, room));
        let context = AttemptContext::first(rule.name.clone(), nothing, config.clone(), granted.clone());
        let page = cleaner.plugin.exports.inventory_page(context, &cursor, rule.limits, cpu_share).await;
        let InventoryPage { ids: more, next } = page.and_then(vetted).map_err(|why| {
            let sent = granted.refused_credentials().map(|sent| format!("; the host sent {sent}")).unwrap_or_default();
            format!("page {number}: {why}{sent}")
        })?;
        bytes += more.iter().map(String::len).sum::<usize>();
        ids.extend(more);
        if ids.len() > MOST_IDS || bytes > MOST_ID_BYTES {
            return Err(format!("it is over the limit of {MOST_IDS} ids, or of {} MiB", MOST_ID_BYTES >> 20));
        }
        progress(ids.len());
        let Some(next) = next.filter(|next| !next.is_empty()) else { return Ok(ids) };
        if !cursors.insert(Sha256::digest(&next)) {
            return Err(format!("its pages form a loop at page {number}"));
        }
        cursor = next;
    }
    Err(format!("it has over {MOST_PAGES} pages"))
}

/// No object could have such an id, so it would be a false leak.
fn vetted(page: InventoryPage) -> Result<InventoryPage, String> {
    if page.ids.iter().any(|id| id.trim().is_empty() || id.len() > Resource::MAX_ID_BYTES) {
        return Err(format!("an id is empty, or over {} bytes", Resource::MAX_ID_BYTES));
    }
    if page.ids.iter().any(|id| id.contains(MASK)) {
        return Err("the host has masked a credential in an id; if that is no secret, write it in the rule".to_owned());
    }
    if page.next.as_ref().is_some_and(|next| next.len() > MAX_CURSOR_BYTES) {
        return Err(format!("the cursor is over {} KiB", MAX_CURSOR_BYTES >> 10));
    }
    Ok(page)
}
