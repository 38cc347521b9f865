//! Writes each event before the run goes on.

use std::io::Write;

use serde_json::Value;

use super::requests::Requests;
use crate::document::Object;
use crate::error::{Error, Result};

/// Where a run's events go. A run that cannot write one ends.
pub struct Trace {
    out: Box<dyn Write>,
    requests: Requests,
}

impl Trace {
    /// `out` gets each line in one `write_all`.
    pub fn new(out: impl Write + 'static) -> Self {
        Self { out: Box::new(out), requests: Requests::default() }
    }

    /// `keys` is an object that is not empty.
    pub(crate) fn write(&mut self, event: &str, keys: &Value) -> Result<()> {
        let (now, keys) = (jiff::Timestamp::now(), keys.to_string());
        let line = format!("{{\"ts\":\"{now:.6}\",\"event\":\"{event}\",{}\n", &keys[1..]);
        // Whoever prints the file must not have their terminal driven by it.
        let line = evidence::terminal_json(&line);
        self.out.write_all(line.as_bytes()).map_err(Error::cannot("write the trace"))
    }

    /// The keys of the `llm-call` event for this request, which must be written next.
    pub(crate) fn request_keys(&mut self, request: &Object) -> Value {
        self.requests.shorten(request)
    }
}
