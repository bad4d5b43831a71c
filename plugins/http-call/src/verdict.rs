//! What a reply means. `None` is done.

use std::time::Duration;

use epilogue_sdk::Outcome;
use epilogue_sdk::http::Response;

use crate::config::{Expected, Poll, Step};

const GONE: [u16; 2] = [404, 410];

/// Why a step is not finished.
#[derive(Debug, PartialEq)]
pub enum Hold {
    Wait(Duration),
    /// The backend has not taken the request on, and may later.
    TooEarly(Duration),
    Retry(Option<Duration>),
    Stall,
}

impl Hold {
    pub fn outcome(self, reason: String) -> Outcome {
        match self {
            Self::Wait(delay) | Self::TooEarly(delay) => Outcome::wait(delay, reason),
            Self::Retry(not_before) => Outcome::retry_after(not_before, reason),
            Self::Stall => Outcome::stalled(reason),
        }
    }
}

pub fn of_request(step: &Step, reply: &Response) -> Option<Hold> {
    if is_too_early(step, step.done_on.as_deref(), reply) {
        return Some(Hold::TooEarly(delay(step, reply)));
    }
    let accepted = reply.status == 202;
    let done = match &step.done_on {
        Some(done_on) => is_expected(done_on, reply),
        None => (reply.is_success() && !accepted) || (step.is_delete() && is_gone(reply)),
    };
    (!done).then(|| hold(step, reply, accepted))
}

pub fn of_poll(step: &Step, poll: &Poll, reply: &Response) -> Option<Hold> {
    if is_too_early(step, poll.done_on.as_deref(), reply) {
        return Some(Hold::Wait(delay(step, reply)));
    }
    let speaks_of_gone =
        |done_on: &&[Expected]| done_on.iter().any(|one| one.status.iter().any(|status| GONE.contains(status)));
    let done = match (&poll.done_on, step.done_on.as_deref().filter(speaks_of_gone)) {
        (Some(done_on), _) => is_expected(done_on, reply),
        // A rule that tells the backend's 404 from a gateway's means that for the poll too.
        (None, Some(inherited)) => is_gone(reply) && is_expected(inherited, reply),
        (None, None) => is_gone(reply),
    };
    (!done).then(|| hold(step, reply, reply.is_success()))
}

pub fn of_confirmation(step: &Step, reply: &Response) -> Option<Hold> {
    (!reply.is_success()).then(|| hold(step, reply, false))
}

/// Whether a 404 from anyone, such as a gateway that does not know the path, would finish the step.
pub fn believes_any_404(step: &Step) -> bool {
    let bare = Response { status: 404, headers: Vec::new(), body: Vec::new() };
    let hold = step.poll.as_ref().map_or_else(|| of_request(step, &bare), |poll| of_poll(step, poll, &bare));
    step.confirm_not_found.is_none() && step.for_each.is_none() && hold.is_none()
}

fn hold(step: &Step, reply: &Response, under_way: bool) -> Hold {
    if under_way {
        Hold::Wait(delay(step, reply))
    } else if matches!(reply.status, 408 | 429 | 500..=599) {
        Hold::Retry(reply.retry_after())
    } else {
        Hold::Stall
    }
}

/// Where both lists have the reply, waiting wins, unless only `doneOn` looked at the body.
fn is_too_early(step: &Step, done_on: Option<&[Expected]>, reply: &Response) -> bool {
    let closest = |all: Option<&[Expected]>| {
        let fitting = all.into_iter().flatten().filter(|one| is_expected(std::slice::from_ref(one), reply));
        fitting.map(|one| one.body_contains.is_some()).max()
    };
    let wait = closest(step.wait_on.as_deref());
    wait.is_some() && wait >= closest(done_on)
}

fn delay(step: &Step, reply: &Response) -> Duration {
    reply.retry_after().unwrap_or_default().max(step.interval())
}

pub fn is_gone(reply: &Response) -> bool {
    GONE.contains(&reply.status)
}

pub fn is_expected(done_on: &[Expected], reply: &Response) -> bool {
    done_on.iter().any(|expected| {
        expected.status.contains(&reply.status)
            && expected.body_contains.as_ref().is_none_or(|text| reply.text().contains(text))
    })
}

#[cfg(test)]
mod tests {
    use epilogue_sdk::{Value, json};
    use serde::Deserialize;

    use super::*;
    use crate::config::DEFAULT_INTERVAL;

    const WAIT: Option<Hold> = Some(Hold::Wait(DEFAULT_INTERVAL));
    const RETRY: Option<Hold> = Some(Hold::Retry(None));
    const STALL: Option<Hold> = Some(Hold::Stall);

    fn step(mut config: Value) -> Step {
        config["url"] = json!("http://backend.invalid/");
        Step::deserialize(config).unwrap()
    }

    fn reply(status: u16, body: &str) -> Response {
        Response { status, headers: Vec::new(), body: body.into() }
    }

    #[test]
    fn a_poll_decides_whether_any_404_is_believed() {
        let believes = |config| believes_any_404(&step(config));
        assert!(believes(json!({"method": "DELETE", "doneOn": [{"status": 202}], "poll": {}})));
        assert!(!believes(json!({"method": "DELETE", "doneOn": [{"status": 202}]})));
        assert!(!believes(
            json!({"method": "DELETE", "poll": {"doneOn": [{"status": 404, "bodyContains": "no such"}]}})
        ));
    }

    #[test]
    fn default_verdicts() {
        #[rustfmt::skip]
        let cases = [
            ("DELETE", 200, None), ("DELETE", 204, None), ("delete", 404, None), ("DELETE", 410, None),
            ("POST", 201, None), ("POST", 404, STALL), ("GET", 410, STALL),
            ("DELETE", 202, WAIT),
            ("DELETE", 408, RETRY), ("DELETE", 429, RETRY), ("DELETE", 500, RETRY), ("POST", 503, RETRY),
            ("DELETE", 302, STALL), ("DELETE", 400, STALL), ("DELETE", 401, STALL), ("DELETE", 409, STALL),
        ];
        for (method, status, expected) in cases {
            assert_eq!(of_request(&step(json!({"method": method})), &reply(status, "")), expected, "{method} {status}");
        }
    }

    #[test]
    fn done_on_replaces_the_defaults() {
        let step = step(
            json!({"method": "DELETE", "doneOn": [{"status": [202]}, {"status": 500, "bodyContains": "not found"}]}),
        );
        for (status, body, expected) in [
            (202, "", None),
            (500, "key not found", None),
            (500, "busy", RETRY),
            (200, "not found", STALL),
            (404, "", STALL),
        ] {
            assert_eq!(of_request(&step, &reply(status, body)), expected, "{status} {body}");
        }
    }

    #[test]
    fn wait_on_gives_way_only_to_a_closer_done_on() {
        let done_on = json!([{"status": 200}, {"status": 409, "bodyContains": "already"}]);
        let wait_on = json!([{"status": [409, 503]}, {"status": 200, "bodyContains": "pending"}]);
        let step = step(json!({"method": "POST", "doneOn": done_on, "waitOn": wait_on}));
        const EARLY: Option<Hold> = Some(Hold::TooEarly(DEFAULT_INTERVAL));
        for (status, body, expected) in [
            (409, "in use", EARLY),
            (409, "already gone", None),
            (200, "pending", EARLY),
            (200, "ok", None),
            (503, "", EARLY),
            (500, "", RETRY),
        ] {
            assert_eq!(of_request(&step, &reply(status, body)), expected, "{status} {body}");
        }
    }

    #[test]
    fn a_poll_waits_while_the_thing_is_there() {
        let step = step(json!({"method": "DELETE", "poll": {}}));
        for (status, expected) in [(200, WAIT), (404, None), (410, None), (503, RETRY), (403, STALL)] {
            assert_eq!(of_poll(&step, step.poll.as_ref().unwrap(), &reply(status, "")), expected, "{status}");
        }
    }

    #[test]
    fn a_poll_inherits_what_the_step_says_of_404_and_410() {
        let strict = json!([{"status": [200, 204]}, {"status": 404, "bodyContains": "no such record"}]);
        for (done_on, status, body, expected) in [
            (&strict, 404, "no such record", None),
            (&strict, 404, "<html>", STALL),
            (&strict, 410, "", STALL),
            (&strict, 200, "", WAIT),
            (&json!({"status": [200, 410]}), 404, "", STALL),
            (&json!({"status": 202}), 404, "<html>", None),
        ] {
            let step = step(json!({"method": "DELETE", "doneOn": done_on, "poll": {}}));
            assert_eq!(of_poll(&step, step.poll.as_ref().unwrap(), &reply(status, body)), expected, "{status} {body}");
        }
    }

    #[test]
    fn retry_after_lengthens_waits_and_retries() {
        let step = step(json!({"method": "DELETE"}));
        let with_header =
            |status| Response { headers: vec![("retry-after".into(), "120".into())], ..reply(status, "") };
        let two_minutes = Duration::from_secs(120);
        assert_eq!(of_request(&step, &with_header(429)), Some(Hold::Retry(Some(two_minutes))));
        assert_eq!(of_request(&step, &with_header(202)), Some(Hold::Wait(two_minutes)));
    }
}
