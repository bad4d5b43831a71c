//! Follows the Secrets of the ledger's claims, and says which of them need a look.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tracing::warn;

use crate::cluster::{Change, Depth, Kind, Query, Watch};
use crate::controller::context::ControllerContext;
use crate::ledger::Trouble;
use crate::object::Object;
use crate::rule::SecretClaim;

/// What one watch covers. RBAC can allow a watch for one name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Coverage {
    namespace: Option<String>,
    name: Option<String>,
}

impl Coverage {
    pub fn of(claim: &SecretClaim) -> Vec<Self> {
        let within = |namespace| Self { namespace, name: claim.name.clone() };
        match claim.bounds.within.as_slice() {
            [] => vec![within(None)],
            namespaces => namespaces.iter().cloned().map(Some).map(within).collect(),
        }
    }
}

pub struct SecretWatcher {
    pub context: Arc<ControllerContext>,
    pub finalizer: String,
    pub coverage: Coverage,
}

impl SecretWatcher {
    pub async fn run(self, resync_interval: Duration) {
        let Coverage { namespace, name } = &self.coverage;
        let query = Query { is_lean: true, ..Query::new(namespace.as_deref(), Depth::Metadata).only(name.as_deref()) };
        let mut watch = Watch::start(self.context.cluster.clone(), Kind::secret().name, query, Some(resync_interval));
        let (needs, mut is_down) = (&self.context.secret_needs, false);
        while let Some(change) = watch.next().await {
            match change {
                Change::Seen(secret) | Change::Found(secret) | Change::Gone(secret) => self.see(&secret),
                // A list does not show what has gone.
                Change::Listed => needs.all().into_iter().for_each(|key| needs.note_change(key)),
                Change::Following if std::mem::take(&mut is_down) => {
                    self.context.health.set_trouble(self.subject(), None)
                }
                Change::Trouble(error) => {
                    let message = format!("cannot watch {}: {error}", self.subject());
                    if !std::mem::replace(&mut is_down, true) {
                        warn!("{message}");
                    }
                    self.context.health.set_trouble(self.subject(), Some(Trouble { rules: self.rules(), message }));
                }
                _ => {}
            }
        }
    }

    fn see(&self, secret: &Object) {
        let key = (secret.namespace().unwrap_or_default().to_owned(), secret.name().to_owned());
        let is_claimed = || self.context.rule_set().secret_claims.iter().any(|claim| claim.covers(&key.0, &key.1));
        if !self.context.secret_needs.users(&key).is_empty() || (secret.has_finalizer(&self.finalizer) && is_claimed())
        {
            self.context.secret_needs.note_change(key);
        }
    }

    fn rules(&self) -> Vec<String> {
        let rule_set = self.context.rule_set();
        let claims = rule_set.secret_claims.iter().filter(|claim| Coverage::of(claim).contains(&self.coverage));
        BTreeSet::from_iter(claims.map(|claim| claim.rule.clone())).into_iter().collect()
    }

    fn subject(&self) -> String {
        let named = self.coverage.name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
        let place = self.coverage.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        format!("the targets' Secrets{named}{place}")
    }
}

impl Drop for SecretWatcher {
    fn drop(&mut self) {
        self.context.health.set_trouble(self.subject(), None);
    }
}
