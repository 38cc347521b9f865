//! Reads a trace of ours or of jern's, one event at a time.

use std::io::{BufRead, Read};

use serde_json::Value;

use super::SCHEMA_VERSION;
use super::requests::Requests;
use crate::error::{Error, Result};

const MAX_LINE_BYTES: u64 = 256 << 20;

/// Yields each event. An `llm-call` comes with its whole `request`, however it was written.
pub struct TraceReader<R> {
    input: R,
    name: String,
    requests: Requests,
    unreadable: u64,
}

impl<R: BufRead> TraceReader<R> {
    /// `name` is for errors.
    pub fn new(input: R, name: impl Into<String>) -> Self {
        Self { input, name: name.into(), requests: Requests::default(), unreadable: 0 }
    }

    /// How many lines so far were not a whole event, as when a crash cut the last one.
    pub fn unreadable(&self) -> u64 {
        self.unreadable
    }

    /// The next event as it was written.
    pub(crate) fn next_line(&mut self) -> Result<Option<Value>> {
        let name = &self.name;
        loop {
            let mut line = Vec::new();
            let read = (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
            match read.map_err(|cause| Error::Invalid(format!("cannot read {name}: {cause}")))? {
                0 => return Ok(None),
                length if length as u64 == MAX_LINE_BYTES => {
                    let limit = MAX_LINE_BYTES >> 20;
                    return Err(Error::Invalid(format!("{name} has a line of over {limit} MiB")));
                }
                _ => {}
            }
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            match serde_json::from_slice::<Value>(line) {
                Ok(event) if event["event"].is_string() => return self.check(event).map(Some),
                _ => self.unreadable += u64::from(!line.is_empty()),
            }
        }
    }

    fn check(&self, event: Value) -> Result<Value> {
        let version = &event["schema_version"];
        let is_known = version.is_null() || version.as_u64().is_some_and(|it| it <= SCHEMA_VERSION);
        if event["event"] == "run-started" && !is_known {
            return Err(Error::Invalid(format!(
                "{} has schema version {version}, and this runnerd reads version \
                 {SCHEMA_VERSION}; upgrade runnerd to read it",
                self.name
            )));
        }
        Ok(event)
    }
}

impl<R: BufRead> Iterator for TraceReader<R> {
    type Item = Result<Value>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let mut event = match self.next_line().transpose()? {
                Ok(event) if event["event"] == "llm-call" => event,
                other => return Some(other),
            };
            match (self.requests.restore(&event), event.as_object_mut()) {
                (Some(request), Some(keys)) => {
                    keys.retain(|key, _| key != "slot" && key != "changes");
                    keys.insert("request".into(), request.into());
                    return Some(Ok(event));
                }
                _ => self.unreadable += 1,
            }
        }
    }
}
