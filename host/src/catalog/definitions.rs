//! Decides which definition of each name counts, for rules and for classes.

use std::collections::BTreeMap;

use super::InDoubt;
use crate::document::{Diagnostic, Origin, Problem};

pub struct Definitions<T> {
    /// `None` for one that was refused.
    by_name: BTreeMap<String, Vec<(Origin, Option<T>)>>,
    pub in_doubt: InDoubt,
}

impl<T> Default for Definitions<T> {
    fn default() -> Self {
        Self { by_name: BTreeMap::new(), in_doubt: InDoubt::default() }
    }
}

impl<T> Definitions<T> {
    pub fn add(&mut self, name: String, origin: Origin, definition: T) {
        self.by_name.entry(name).or_default().push((origin, Some(definition)));
    }

    /// The source has a fault, so it may hold more than was added. `refused` are the names that are known.
    pub fn doubt(&mut self, source: &str, refused: Vec<String>, why: &str) {
        for name in refused {
            self.by_name.entry(name.clone()).or_default().push((Origin::named(source.to_owned()), None));
            self.in_doubt.rules.insert(name, why.to_owned());
        }
        self.in_doubt.files.insert(source.to_owned(), why.to_owned());
    }

    /// `sources` says where each name was last seen, and is brought up to date.
    pub fn settle(
        mut self,
        sources: &mut BTreeMap<String, String>,
        faults: &mut Vec<Diagnostic>,
    ) -> (BTreeMap<String, T>, InDoubt) {
        let mut chosen = BTreeMap::new();
        for (name, mut all) in self.by_name {
            // Whoever applies an object may not see the directory, and the reverse, so neither may displace the other.
            let spans_both = all.iter().any(|(origin, _)| origin.is_cluster_object());
            all.retain(|(_, definition)| spans_both || definition.is_some());
            let is_running = |(origin, _): &(Origin, _)| sources.get(&name) == Some(&origin.file);
            let has_a_winner = all.len() == 1 || (spans_both && all.iter().filter(|one| is_running(one)).count() == 1);
            all.sort_by_key(|one| !(has_a_winner && is_running(one)));

            let mut all = all.into_iter();
            let Some((origin, first)) = all.next() else { continue };
            let message = format!("{name} is already defined at {}", origin.place("/metadata/name"));
            faults.extend(all.map(|(other, _)| other.locate(&Problem::new("/metadata/name", &message))));
            if !has_a_winner {
                self.in_doubt.rules.insert(name, message);
            } else if let Some(first) = first {
                sources.insert(name.clone(), origin.file);
                chosen.insert(name, first);
            }
        }
        (chosen, self.in_doubt)
    }
}
