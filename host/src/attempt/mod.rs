//! One cleanup attempt: from a current object to an outcome.

mod inventory;

use std::sync::Arc;

use futures::FutureExt;

pub use inventory::list_inventory;

use crate::capability::{Effects, Granted, Guard};
use crate::catalog::LoadedRule;
use crate::document::Problem;
use crate::object::Object;
use crate::outcome::{Cause, Outcome, Saved};
use crate::reply_budget::ReplyRoom;
use crate::rule::{Reserved, Scope};
use crate::sandbox::{AttemptContext, LiveRead};
use crate::text;

pub struct Attempt<'a> {
    pub rule: &'a LoadedRule,
    pub object: Arc<Object>,
    /// Present if `object` is only the watch's copy.
    pub live_read: Option<LiveRead>,
    pub cause: Cause,
    pub number: u32,
    pub retry_requested: bool,
    pub saved: Saved,
}

impl Attempt<'_> {
    /// Returns the outcome and what was saved for the next attempt. Dropping the future stops the plugin.
    pub async fn run(self, effects: Arc<dyn Effects>, reserved: Arc<Reserved>) -> (Outcome, Saved) {
        self.run_noting(effects, reserved, &mut false).await
    }

    /// Also sets `plugin_ran`, unless a fault in the rule ends the attempt before that.
    pub async fn run_noting(
        self,
        effects: Arc<dyn Effects>,
        reserved: Arc<Reserved>,
        plugin_ran: &mut bool,
    ) -> (Outcome, Saved) {
        let Self {
            rule: LoadedRule { rule, cleaner, cpu_share, reply_share, .. },
            object,
            live_read,
            cause,
            number,
            retry_requested,
            saved,
        } = self;
        let stalled = |reason: String| Outcome::Stalled { reason: text::line(reason) };
        let cleaner = match cleaner {
            Ok(cleaner) => cleaner,
            Err(fault) => return (stalled(format!("the rule cannot run: {fault}")), saved),
        };
        let resource_id = match rule.resource_id(&object) {
            Ok(id) => id,
            Err(why) => return (stalled(why), saved),
        };
        let live_read = live_read.map(|read| {
            let (reserved, effects) = (reserved.clone(), effects.clone());
            read.map(move |object| Guard::new(object, reserved, effects.host_namespace()).target).boxed()
        });
        let guard = Guard::new(object, reserved, effects.host_namespace());
        let object = guard.target.clone();
        let expanded = async {
            let config = cleaner
                .config_for(&object, resource_id.as_deref(), rule)
                .await
                .map_err(|problem| problem.under("/config"))?;
            let scope = Scope::new(&object).for_resource(resource_id.as_deref());
            let permits = rule.grants.expand(&scope).map_err(|problem| problem.under("/allow"))?;
            Ok::<_, Problem>((config, permits))
        };
        let (config, permits) = match expanded.await {
            Ok(expanded) => expanded,
            Err(problem) => return (stalled(problem.to_string()), saved),
        };
        let capabilities = Arc::new(Granted::new(effects, permits, guard, ReplyRoom::new(reply_share.clone())));
        let context = AttemptContext {
            rule: rule.name.clone(),
            object,
            live_read,
            resource_id,
            cause,
            number,
            retry_requested,
            saved,
            config,
            capabilities: capabilities.clone(),
        };
        *plugin_ran = true;
        let (mut outcome, saved) = cleaner.plugin.exports.cleanup(context, rule.limits, cpu_share).await;
        // The plugin cannot say which credential a server has turned down.
        if let (Outcome::Retry { reason, .. } | Outcome::Stalled { reason }, Some(sent)) =
            (&mut outcome, capabilities.refused_credentials())
        {
            *reason =
                text::line(format!("{}; the host sent {sent}", text::printable(reason, text::LINE_LIMIT * 2 / 3)));
        }
        (outcome, saved)
    }
}
