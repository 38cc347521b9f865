//! Telling the control plane that an attempt has finished or asks.

use std::time::Duration;

use forge::Delivery;
use jiff::Timestamp;
use serde_json::json;
use store::Webhook;

use crate::api::AttemptView;
use crate::host::Host;

/// How often retries, and other hosts' messages, are looked for.
const POLL: Duration = Duration::from_secs(2);

/// Runs until the daemon stops. What is not delivered by then waits in the store.
pub(crate) fn deliver(host: &Host, sender: &forge::Webhook) {
    loop {
        let (stopped, finished) = (host.state().stopped, *host.finished.borrow());
        let delivered = host
            .store
            .outbox()
            .next(Timestamp::now())
            .and_then(|next| next.map(|next| send(host, sender, &next)).transpose());
        match delivered {
            Ok(Some(delivered)) if delivered || !stopped => continue,
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "cannot use the outbox"),
        }
        if stopped {
            return;
        }
        drop(host.wait(POLL, |state| state.stopped || *host.finished.borrow() != finished));
    }
}

/// Whether it arrived.
fn send(host: &Host, sender: &forge::Webhook, webhook: &Webhook) -> store::Result<bool> {
    let view = AttemptView::new(&webhook.attempt);
    let body = json!({
        "type": if view.question.is_some() { "attempt.asked" } else { "attempt.finished" },
        "timestamp": webhook.attempt.finished,
        "data": view,
    });
    let attempt = &webhook.attempt.id;
    let (cause, wait) = match sender.send(&format!("msg_{attempt}"), body.to_string().as_bytes()) {
        Delivery::Delivered => {
            host.metrics.webhook("delivered");
            return host.store.outbox().remove(webhook).map(|()| true);
        }
        Delivery::Retry { cause, not_before } => {
            (cause, forge::retry_delay(webhook.failures + 1).map(|wait| wait.max(not_before)))
        }
        Delivery::GiveUp { cause } => (cause, None),
    };
    match wait {
        Some(wait) => {
            tracing::warn!(
                attempt,
                cause,
                seconds = wait.as_secs(),
                "a webhook will be sent again"
            );
            host.metrics.webhook("postponed");
            host.store.outbox().postpone(webhook, Timestamp::now() + wait)?;
        }
        None => {
            tracing::error!(attempt, cause, "a webhook was given up");
            host.metrics.webhook("dropped");
            host.store.outbox().remove(webhook)?;
        }
    }
    Ok(false)
}
