//! The broker has no standard error, so its `tracing` events and its panics go to the supervisor.

use std::fmt::{Debug, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber, span};

use crate::Error;
use crate::link::Link;
use crate::protocol::Text;

/// Runs `work` with this thread's events sent over `link`, and with a panic as its error.
pub(crate) fn capture(
    link: &Arc<Link>,
    work: impl FnOnce() -> Result<(), Error>,
) -> Result<(), Error> {
    // The runtime outlives a task that panics, so only a hook hears of those.
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            tracing::error!("{panic}");
            previous(panic);
        }));
    });
    let _logs = tracing::subscriber::set_default(ToRoot(link.clone()));
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(Error::Panic(text.or(panic.downcast_ref().copied()).unwrap_or_default().into()))
    })
}

struct ToRoot(Arc<Link>);

impl Subscriber for ToRoot {
    /// Only this project's crates: libraries log whole requests, with the agent's text and the keys.
    fn enabled(&self, about: &Metadata<'_>) -> bool {
        about.is_event() && *about.level() <= Level::INFO && about.target().starts_with("runnerd")
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = event.metadata().target().to_owned();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(text, ": {value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        self.0.log(*event.metadata().level() <= Level::WARN, Text::cut(&text));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Frames, FromBroker};

    #[test]
    fn a_panic_is_logged_and_is_the_cause_while_a_librarys_events_are_dropped() {
        let link = Link::new();
        let error = capture(&link, || {
            tracing::error!(target: "hyper", "x-api-key: secret");
            panic!("lost {}", "track")
        });
        let mut frames = Frames::default();
        frames.push(&link.last_frames(&error.unwrap_err()));
        let sent: Vec<FromBroker> = std::iter::from_fn(|| frames.take().unwrap()).collect();
        let [FromBroker::Log { warning: true, text }, FromBroker::Fatal(cause)] = &sent[..] else {
            panic!("{sent:?}")
        };
        assert!(text.contains("logging.rs") && text.ends_with("lost track"), "{text:?}");
        assert_eq!(&**cause, "it panicked: lost track");
    }
}
