//! Tells people what the watch has shown: in the log, by Events, and in the audit log.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::warn;

use crate::audit::Decision;
use crate::catalog::LoadedRule;
use crate::cluster::{Event, Kind};
use crate::controller::context::ControllerContext;
use crate::lifecycle::Notice;
use crate::object::Object;
use crate::rule::Rule;
use crate::text;
use crate::throttle::Throttle;

pub struct Notices {
    context: Arc<ControllerContext>,
    pub kind: Arc<Kind>,
    /// Some notices hold for every object at once, as when a `when` has a mistake in it.
    complaints: Throttle,
}

impl Notices {
    pub fn new(context: Arc<ControllerContext>, kind: Arc<Kind>) -> Self {
        Self { context, kind, complaints: Throttle::new(20, Duration::from_secs(10), Instant::now()) }
    }

    pub fn report(&mut self, notice: &Notice, loaded: &LoadedRule, object: &Object) {
        let reason = match notice {
            Notice::Missed => {
                self.context.failures.note_missed(&loaded.rule);
                self.record_missed(&notice.message(&loaded.rule), loaded, object);
                "CleanupMissed"
            }
            Notice::NotOurs => "NotMatched",
            Notice::SkipIgnored(_) => "SkipIgnored",
            _ if !self.complaints.admits(Instant::now()) => return,
            Notice::Undecided(_) => "MatchFailed",
            Notice::Orphaned => "Orphaned",
        };
        self.tell(reason, &notice.message(&loaded.rule), &loaded.rule, object);
    }

    pub fn record_missed(&self, why: &str, loaded: &LoadedRule, object: &Object) {
        self.context.audit.write_later(self.context.audit.line(Decision::Missed, object, loaded, why));
    }

    /// The earlier id is only reported. It may have a new owner, so it never drives a cleanup.
    pub fn id_changed(&self, earlier: &str, now: Option<&str>, loaded: &LoadedRule, object: &Object) {
        let now = now.map_or("nothing".to_owned(), |id| format!("{id:?}"));
        let message = format!("resource.id changed from {earlier:?} to {now}; this object will not clean up the first");
        let mut line = self.context.audit.line(Decision::IdChanged, object, loaded, &message);
        line.iter_mut().for_each(|line| line.resource_id = Some(earlier.to_owned()));
        self.context.audit.write_later(line);
        self.tell("ResourceIdChanged", &text::line(message), &loaded.rule, object);
    }

    pub fn tell(&self, reason: &'static str, message: &str, rule: &Rule, object: &Object) {
        let target = object.identity();
        warn!(rule = rule.name, kind = object.kind(), object = %target, "{message}");
        let note = format!("rule {}: {message}", rule.name);
        self.context
            .events
            .record(rule.is_of_a_team(), Event { kind: self.kind.clone(), target, warning: true, reason, note });
    }
}
