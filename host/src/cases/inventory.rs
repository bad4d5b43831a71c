//! Runs a case that lists a rule's inventory.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::compare;
use super::format::{Case, Ending, Exchanges, ExpectedInventory, Given, Step};
use super::observed::Observed;
use super::runner::with_spec;
use super::script::Scripted;
use crate::attempt::list_inventory;
use crate::catalog::{Catalog, LoadedRule};
use crate::document::Problem;
use crate::outcome::Outcome;
use crate::text;

pub struct Listed {
    pub effects: Arc<Scripted>,
    pub observed: Observed,
    /// `None` if it went as expected.
    pub diff: Option<String>,
}

pub async fn run(case: &Case, expected: &ExpectedInventory, catalog: &Catalog) -> Result<Listed, Problem> {
    if !case.object.is_empty() || !case.attempts.is_empty() {
        return Err(Problem::new("/inventory", "has no target, so it cannot go with `object` or `attempts`"));
    }
    if expected.ids.is_some() && expected.error.is_some() {
        return Err(Problem::new("/inventory", "takes `ids` or `error`, and not both"));
    }
    let loaded = with_spec(choose(case, catalog)?, &case.spec).await?;
    let effects = Arc::new(Scripted::new(&case.kinds));
    for (index, object) in case.cluster.iter().enumerate() {
        effects.objects.lock().add(object, "default").map_err(Problem::at(format!("/cluster/{index}")))?;
    }
    effects.replies.lock().put(&Exchanges { http: &case.http, sql: &case.sql, tcp: &case.tcp }, "")?;

    let found = list_inventory(&loaded, effects.clone(), catalog.reserved.clone(), drop).await;
    let outcome =
        found.map_or_else(|reason| Outcome::Stalled { reason }, |ids| Outcome::Done { note: Some(spell(ids)) });
    let observed = Observed { entries: effects.journal.take(), outcome, let_go: None };
    let (outcome, reason) = match &expected.error {
        Some(error) => (Ending::Stalled, error.clone()),
        None => (Ending::Done, spell(expected.ids.iter().flatten().cloned().collect())),
    };
    let step = Step { given: Given::default(), calls: expected.calls.clone(), outcome, reason: Some(reason) };
    Ok(Listed { diff: compare::attempt(&step, &observed), effects, observed })
}

fn spell(ids: BTreeSet<String>) -> String {
    format!("the ids are {:?}", Vec::from_iter(ids))
}

fn choose<'a>(case: &Case, catalog: &'a Catalog) -> Result<&'a Arc<LoadedRule>, Problem> {
    let is_meant = |loaded: &&Arc<LoadedRule>| match &case.rule {
        Some(name) => loaded.rule.name == *name,
        None => catalog.rules.len() == 1 || loaded.cleaner.as_ref().is_ok_and(|cleaner| cleaner.inventory.is_some()),
    };
    match catalog.rules.values().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        _ => {
            let names = catalog.rules.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            Err(Problem::new("/rule", text::line(format!("name the rule with the inventory, one of {names}"))))
        }
    }
}
