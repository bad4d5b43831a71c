//! Takes one step as far as it goes in this attempt.

use epilogue_sdk::http::Response;
use epilogue_sdk::{Result, Target};

use crate::captured::Captured;
use crate::config::Step;
use crate::progress::Progress;
use crate::request::Call;
use crate::verdict::{self, Hold};

/// What holds the step, if anything, and the reply that decided.
pub struct Answer {
    pub hold: Option<Hold>,
    pub said: String,
    pub status: u16,
}

impl Answer {
    /// Quotes the body only where someone may need it to find a fault.
    pub fn new(hold: Option<Hold>, call: &Call<'_>, reply: &Response) -> Self {
        let answer = if hold.is_some() { reply.summary() } else { reply.status.to_string() };
        Self { hold, said: format!("{call} answered {answer}"), status: reply.status }
    }

    pub fn done(said: impl Into<String>) -> Self {
        Self { hold: None, said: said.into(), status: 200 }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.hold, Some(Hold::Retry(_) | Hold::Stall))
    }
}

/// `at` is the step's JSON pointer.
pub fn run(target: &Target, step: &Step, at: &str, progress: &mut Progress, captured: &mut Captured) -> Result<Answer> {
    if progress.begin_resend_if_due(target) && progress.polling {
        // Many backends refuse a repeat while the work is under way, so the poll still decides.
        progress.begin_polling(target, step, false);
        let answer = request(target, step, progress).map(|(answer, _)| answer);
        progress.begin_polling(target, step, answer.is_ok());
        progress.resend_failure = match answer {
            Ok(answer) => answer.has_failed().then(|| format!("answered {}", answer.status)),
            Err(_) => Some("got no reply".to_owned()),
        };
    } else if !progress.polling {
        let (answer, reply) = request(target, step, progress)?;
        let answer = confirmed(step, answer)?;
        let is_for_the_poll = step.poll.is_some() && matches!(answer.hold, Some(Hold::Wait(_)));
        if answer.hold.is_some() && !is_for_the_poll {
            progress.note_unfinished(target, step, answer.status);
            return Ok(answer);
        }
        captured.take(target, step, at, &reply)?;
        if step.poll.is_none() {
            return Ok(answer);
        }
        progress.begin_polling(target, step, true);
    }
    target.save_checkpoint(progress)?;
    let Some(poll) = &step.poll else {
        // The rule has lost its poll since the request was sent.
        progress.polling = false;
        return run(target, step, at, progress, captured);
    };
    let call = Call::of_poll(step, poll);
    let reply = call.send(None)?;
    let mut answer = confirmed(step, Answer::new(verdict::of_poll(step, poll, &reply), &call, &reply))?;
    if let (Some(_), Some(failure)) = (&answer.hold, &progress.resend_failure) {
        answer.said += &format!("; the repeated {} {failure}", Call::of_step(step).method);
    }
    Ok(answer)
}

fn request(target: &Target, step: &Step, progress: &mut Progress) -> Result<(Answer, Response)> {
    let (call, key) = (Call::of_step(step), progress.key(target));
    // If no reply comes, the next attempt has to find this key.
    target.save_checkpoint(progress)?;
    let reply = call.send(Some(&key))?;
    Ok((Answer::new(verdict::of_request(step, &reply), &call, &reply), reply))
}

/// Holds a 404 that would mean done, unless the step's `confirmNotFound` bears it out.
pub fn confirmed(step: &Step, answer: Answer) -> Result<Answer> {
    let needs_it = answer.hold.is_none() && answer.status == 404;
    let Some(confirmation) = step.confirm_not_found.as_ref().filter(|_| needs_it) else { return Ok(answer) };
    let call = Call::of_confirmation(step, confirmation);
    let reply = call.send(None).map_err(|error| epilogue_sdk::Error::from(error).context("cannot confirm a 404"))?;
    let Answer { hold, said, .. } = Answer::new(verdict::of_confirmation(step, &reply), &call, &reply);
    if hold.is_none() {
        return Ok(answer);
    }
    Ok(Answer { hold, said: format!("{}, and the path may be wrong: {said}", answer.said), ..answer })
}
