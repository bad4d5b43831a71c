//! Each object's id, other owners and `skipWhen`, from the plan's own lists.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use crate::cli::operating::entry::Reference;
use crate::cli::output::table;
use crate::lifecycle::{Forecast, Owner};
use crate::object::Object;
use crate::rule::Rule;
use crate::text;

const MOST_ROWS: usize = 30;

/// The rule, the owners' namespace if it counts, and the id.
type Key = (String, Option<String>, String);

#[derive(Serialize)]
pub struct Foreseen {
    pub rule: String,
    #[serde(flatten)]
    pub object: Reference,
    #[serde(flatten)]
    pub forecast: Forecast,
}

#[derive(Default)]
pub struct Forecasts {
    objects: Vec<(Foreseen, Option<Key>)>,
    owners: HashMap<Key, Vec<Owner>>,
}

impl Forecasts {
    pub fn see(&mut self, rule: &Rule, object: &Object) {
        if (rule.resource.is_none() && rule.skip_when.is_none()) || !rule.cares_for(object) {
            return;
        }
        let forecast = Forecast::new(object, rule);
        let namespace = rule.resource.as_ref().and_then(|resource| resource.namespace_of_owners(object));
        let key = forecast.resource_id.clone().map(|id| (rule.name.clone(), namespace.map(str::to_owned), id));
        key.iter().for_each(|key| self.owners.entry(key.clone()).or_default().push(Owner::new(object, rule)));
        self.objects.push((Foreseen { rule: rule.name.clone(), object: Reference::to(object), forecast }, key));
    }

    pub fn finish(mut self) -> Vec<Foreseen> {
        self.owners.values_mut().for_each(|owners| owners.sort_by_key(|owner| Reverse(owner.state)));
        let with_owners = |(one, key): (Foreseen, Option<Key>)| match key.and_then(|key| self.owners.get(&key)) {
            Some(owners) => {
                Foreseen { forecast: one.forecast.among_sorted(&one.object.uid, owners, owners.len() - 1), ..one }
            }
            None => one,
        };
        self.objects.into_iter().map(with_owners).collect()
    }
}

/// Those that would not simply be cleaned come first.
pub fn as_text(all: &[Foreseen]) -> String {
    let mut sorted: Vec<_> = all.iter().collect();
    sorted.sort_by_cached_key(|one| one.forecast.resource_error.is_none() && one.forecast.diversion().is_none());
    let row = |one: &&Foreseen| {
        let lines = one.forecast.lines();
        let cell = |label| {
            lines.iter().find(|(its, _)| *its == label).map_or("-".to_owned(), |(_, text)| text::printable(text, 160))
        };
        [
            one.rule.clone(),
            one.object.namespace_cell(),
            one.object.kind_and_name(),
            cell("resource"),
            cell("owners"),
            cell("skipWhen"),
        ]
    };
    let more = all.len().checked_sub(MOST_ROWS).filter(|more| *more > 0);
    table(["RULE", "NAMESPACE", "OBJECT", "RESOURCE", "OWNERS", "SKIPWHEN"], sorted.iter().take(MOST_ROWS).map(row))
        + &more.map(|more| format!("and {more} more, which -o json lists\n")).unwrap_or_default()
}
