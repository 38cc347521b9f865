//! A trace that is to be replayed.

use std::io;
use std::path::Path;
use std::rc::Rc;

use serde_json::Value;

use crate::error::{Error, Result};
use crate::folder::read_path;
use crate::receipt::Receipt;
use crate::source::Package;
use crate::trace::TraceReader;

pub struct Recorded {
    name: String,
    bytes: Rc<[u8]>,
    pub(crate) receipt: Receipt,
    /// The `run-started` event, or null.
    pub(super) opening: Value,
    pub(super) layers: Vec<Value>,
    /// The tools of the first request.
    pub(super) tools: Vec<Value>,
    /// The user's text in the first request.
    first_text: Option<String>,
}

impl Recorded {
    pub(crate) const MAX_BYTES: usize = 512 << 20;

    pub fn at(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let missing = || Error::Invalid(format!("cannot read {name}: there is no such file"));
        Self::parse(&name, read_path(path, Self::MAX_BYTES)?.ok_or_else(missing)?)
    }

    pub(crate) fn parse(name: &str, bytes: Vec<u8>) -> Result<Self> {
        let mut recorded = Self {
            name: name.into(),
            receipt: Receipt::of_trace(&bytes[..], name)?,
            bytes: bytes.into(),
            opening: Value::Null,
            layers: Vec::new(),
            tools: Vec::new(),
            first_text: None,
        };
        for event in recorded.events() {
            match event["event"].as_str() {
                Some("run-started") => recorded.opening = event,
                Some("policy-layer") => recorded.layers.push(event),
                Some("llm-call") => {
                    let request = &event["request"];
                    recorded.tools = request["tools"].as_array().cloned().unwrap_or_default();
                    recorded.first_text =
                        request["messages"][0]["content"].as_str().map(Into::into);
                    break;
                }
                _ => {}
            }
        }
        Ok(recorded)
    }

    /// The receipt has read the same bytes, so none of them is an error.
    pub(super) fn events(&self) -> impl Iterator<Item = Value> + use<> {
        TraceReader::new(io::Cursor::new(self.bytes.clone()), self.name.clone()).flatten()
    }

    pub(super) fn is_ours(&self) -> bool {
        self.opening.get("runnerd_version").is_some()
    }

    /// `None` for a chat.
    pub(super) fn task(&self) -> Result<Option<&str>> {
        let task = self.opening["task"].as_str();
        match (self.opening["command"].as_str(), task.or(self.first_text.as_deref())) {
            (Some("chat" | "ui"), _) if self.is_ours() => Ok(None),
            (Some(command @ ("repl" | "script" | "chat" | "ui")), _) => {
                Err(Error::Invalid(format!(
                    "{} cannot be replayed: it does not hold the input of its `{command}` session",
                    self.name
                )))
            }
            (_, Some(task)) => Ok(Some(task)),
            (_, None) => Err(Error::Invalid(format!("{} is partial: it has no task", self.name))),
        }
    }

    pub fn is_of_default_agent(&self) -> bool {
        self.opening["agent"] == "default"
    }

    pub(super) fn package(&self, root: &Path) -> Result<Package> {
        match self.opening["agent"].as_str() {
            None | Some("default") => Ok(Package::default()),
            Some(folder) => Package::at(&root.join(folder)).map_err(|error| {
                Error::Invalid(format!("{error}; name the run's agent with --agent"))
            }),
        }
    }
}
