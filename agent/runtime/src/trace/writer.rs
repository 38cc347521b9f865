//! Writes each event before the run goes on.

use std::io::Write;

use serde_json::{Value, json};

use super::requests::Requests;
use crate::document::Object;
use crate::error::{Error, Result};

/// Where a run's events go. A run that cannot write one ends.
pub struct Trace(Target);

enum Target {
    Lines(Box<dyn Write>, Requests),
    Observer(Box<dyn FnMut(Value) -> Result<()>>),
}

impl Trace {
    /// `out` gets each line in one `write_all`.
    pub fn new(out: impl Write + 'static) -> Self {
        Self(Target::Lines(Box::new(out), Requests::default()))
    }

    /// `observe` gets each event as a [`super::TraceReader`] would give it, without its time.
    pub(crate) fn observed(observe: impl FnMut(Value) -> Result<()> + 'static) -> Self {
        Self(Target::Observer(Box::new(observe)))
    }

    /// `keys` is an object that is not empty.
    pub(crate) fn write(&mut self, event: &str, keys: &Value) -> Result<()> {
        match &mut self.0 {
            Target::Observer(observe) => {
                let mut whole = keys.clone();
                whole["event"] = event.into();
                observe(whole)
            }
            Target::Lines(out, _) => {
                let (now, keys) = (jiff::Timestamp::now(), keys.to_string());
                let line = format!("{{\"ts\":\"{now:.6}\",\"event\":\"{event}\",{}\n", &keys[1..]);
                // Whoever prints the file must not have their terminal driven by it.
                let line = evidence::terminal_json(&line);
                out.write_all(line.as_bytes()).map_err(Error::cannot("write the trace"))
            }
        }
    }

    /// The keys of the `llm-call` event for this request, which must be written next.
    pub(crate) fn request_keys(&mut self, request: &Object) -> Value {
        match &mut self.0 {
            Target::Lines(_, requests) => requests.shorten(request),
            Target::Observer(_) => json!({"request": request}),
        }
    }
}
