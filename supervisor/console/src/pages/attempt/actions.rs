//! What an admin can have the daemon do with an attempt.

use evidence::Receipt;
use maud::{Markup, html};
use store::{Attempt, Session, State};

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::layout::{Page, Section};
use crate::pages::dispatched::record;
use crate::params::attempt_url;
use crate::parts::*;
use crate::submission::{Answer, done};

pub(crate) fn act(context: &Context, id: &str) -> Answer {
    let daemon = context.daemon().filter(|_| context.is_admin());
    let daemon = daemon
        .ok_or_else(|| Failure::forbidden("Only an admin may do this, in the daemon's console."))?;
    let (store, by, url) = (context.store()?, &context.viewer, attempt_url(id));
    match context.params.text("action") {
        "cancel" => {
            daemon.cancel(id, by)?;
            done(
                url,
                match record(&store, id)? {
                    Some(Attempt { cancel_requested: true, state: State::Finished, .. }) => {
                        "Cancelled the attempt."
                    }
                    Some(Attempt { cancel_requested: true, .. }) => "Asked the attempt to stop.",
                    _ => "The attempt had finished already, so nothing was cancelled.",
                },
            )
        }
        "publish" => {
            daemon.publish(id, by)?;
            let receipt = super::find(context, id)?.receipt()?;
            match (receipt.error, receipt.publication) {
                (None, Some(it)) => {
                    done(url, format!("Tried again. The change is on {}.", it.branch))
                }
                (error, _) => Err(Failure::conflict(format!(
                    "It failed again: {}",
                    error.unwrap_or_default()
                ))),
            }
        }
        "answer" => {
            let answered = asking(context, id).and_then(|session| {
                let session = session.ok_or_else(|| {
                    Failure::conflict("the session has gone on since this question")
                })?;
                // One key for each turn, so that of two who answer at once, the second is told.
                let key = format!("answer-{id}-{}", session.attempts.len());
                daemon.answer(&session.id, context.params.text("text"), &key, by)
            });
            match answered {
                Ok(next) => done(attempt_url(&next), "Sent your answer. This attempt carries it."),
                Err(failure) => Ok(Err(unanswered(context, id, &failure))),
            }
        }
        _ => Err(Failure::invalid("action must be one of: cancel, publish, answer")),
    }
}

/// The session whose last word is this attempt's question.
fn asking(context: &Context, id: &str) -> Result<Option<Session>> {
    let store = context.store()?;
    let Some(session) = record(&store, id)?.and_then(|it| it.session) else { return Ok(None) };
    let session = store.session(&session)?;
    // A later attempt that ended before its agent ran has left the question open.
    let is_heard = |it: &&Attempt| it.result.as_ref().is_none_or(|result| result.agent_ran);
    let is_last = session.attempts.iter().rfind(is_heard).is_some_and(|last| last.id == id);
    Ok((is_last && session.question.is_some()).then_some(session))
}

fn unanswered(context: &Context, id: &str, failure: &Failure) -> Page {
    let body = html! { .narrow {
        nav.crumbs { (attempt_link(id)) }
        (banner(Tone::Bad, html! { strong { "Your answer was not sent: " } (line(&failure.message)) "." }))
        .card { (answer_form(context, id)) }
    } };
    Page::new(Section::Attempts, "Answer", body).with_status(failure.status)
}

fn answer_form(context: &Context, id: &str) -> Markup {
    html! { form #answer .fields.padded method="post" action=(attempt_url(id)) {
        (context.form_fields())
        label { "Your answer" textarea name="text" rows="4" required { "\n" (context.params.text("text")) } }
        .actions { button.primary name="action" value="answer" { "Send" } }
    } }
}

pub(super) fn answer(context: &Context, id: &str) -> Result<Markup> {
    let Some(session) = asking(context, id)?.filter(|_| context.is_admin()) else {
        return Ok(html! {});
    };
    Ok(match context.daemon() {
        Some(_) => answer_form(context, id),
        None => {
            html! { p.more { "To answer: " code { "runnerd submit --session " (line(&session.id)) " --task TEXT" } } }
        }
    })
}

pub(in crate::pages) fn cancel(context: &Context, attempt: &Attempt) -> Markup {
    let can_stop = attempt.state != State::Finished && !attempt.cancel_requested;
    html! { @if can_stop { (button(context, &attempt.id, "cancel", "Cancel the attempt")) } }
}

/// For a change that passed the gate, and whose push or pull request failed.
pub(super) fn publish(context: &Context, receipt: &Receipt) -> Markup {
    let has_failed = receipt.publishing.is_some()
        && !receipt.partial
        && (receipt.publication.is_none() || receipt.error.is_some());
    html! { @if has_failed { (button(context, &receipt.attempt, "publish", "Try the push again")) } }
}

/// Outside the daemon, it names the command that does the same.
fn button(context: &Context, id: &str, action: &str, label: &str) -> Markup {
    html! {
        @if context.is_admin() && context.daemon().is_some() {
            form id=(action) method="post" action=(attempt_url(id)) data-confirm={ (label) "?" } {
                (context.form_fields())
                button name="action" value=(action) { (label) }
            }
        } @else if context.is_admin() {
            span.hint { (label) " with " code { "runnerd " (action) } }
        }
    }
}
