//! Sends a step's request for each item of a list. Only a fresh listing with no match finishes it.

use std::time::Duration;

use epilogue_sdk::{Result, Target, Value, cel};

use crate::captured::Captured;
use crate::config::Step;
use crate::listing::Lister;
use crate::progress::Progress;
use crate::request::{Call, hash_of};
use crate::step::{Answer, confirmed};
use crate::verdict::{self, Hold};

/// Keeps an attempt well within its time limit, however long the list.
const ITEMS_PER_ATTEMPT: usize = 100;

pub fn run(target: &Target, step: &Step, at: &str, progress: &mut Progress, captured: &Captured) -> Result<Answer> {
    let lister = Lister::new(step, at, captured)?;
    let expand = |item: &Value| cel::expand::<Step>(at, &captured.with_item(item));
    let items = lister.matches(ITEMS_PER_ATTEMPT)?;
    if items.is_empty() {
        return Ok(Answer::done("the list has no match"));
    }
    progress.begin_resend_if_due(target);
    let key = progress.key(target);
    // If no reply comes, the next attempt has to find this key.
    target.save_checkpoint(progress)?;

    // By request. One item that is refused does not keep the others.
    let mut answers: Vec<(u64, Answer)> = Vec::new();
    for item in &items {
        let own = expand(item)?;
        let call = Call::of_step(&own);
        let id = hash_of(&call);
        if answers.iter().any(|(sent, _)| *sent == id) {
            continue;
        }
        let reply = call.send(Some(&format!("{key}-{id:x}")))?;
        let answer = confirmed(&own, Answer::new(verdict::of_request(&own, &reply), &call, &reply))?;
        let is_overloaded = matches!(answer.hold, Some(Hold::Retry(_)));
        answers.push((id, answer));
        if is_overloaded {
            break;
        }
    }

    let failed = answers.iter().position(|(_, answer)| answer.has_failed());
    let answer = match failed.or_else(|| answers.iter().position(|(_, answer)| answer.hold.is_some())) {
        Some(worst) => answers.swap_remove(worst).1,
        None => match lister.matches(1)?.first() {
            None => {
                return Ok(Answer::done(format!(
                    "sent {} {}, and the list has no match now",
                    answers.len(),
                    step.method
                )));
            }
            Some(item) => still_listed(&expand(item)?, answers),
        },
    };
    progress.note_unfinished(target, step, answer.status);
    Ok(answer)
}

fn still_listed(step: &Step, answers: Vec<(u64, Answer)>) -> Answer {
    let (call, count) = (Call::of_step(step), answers.len());
    let Some((_, answer)) = answers.into_iter().find(|(sent, _)| *sent == hash_of(&call)) else {
        let more = Answer::done(format!("{count} more are done, and next is {call}"));
        return Answer { hold: Some(Hold::Wait(Duration::ZERO)), ..more };
    };
    let (hold, hint) = match answer.status {
        404 | 410 => (Hold::Retry(None), ", so the path may be wrong"),
        _ => (Hold::Wait(step.interval()), ""),
    };
    Answer { hold: Some(hold), said: format!("{}, and the item is still listed{hint}", answer.said), ..answer }
}
