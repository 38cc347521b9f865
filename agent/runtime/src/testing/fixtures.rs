//! A test's model: the exchanges of a fixture file, or a provider whose answers become one.

use std::collections::VecDeque;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::folder::{Folder, SHARED};
use crate::replay::Divergence;
use crate::trace::Requests;
use crate::world::{Model, Nobody};

const SCHEMA_VERSION: u64 = 1;
const MAX_BYTES: usize = 64 << 20;

pub(super) struct Fixtures {
    /// The package's `test`.
    folder: PathBuf,
    /// Only while recording.
    provider: Option<Box<dyn Model>>,
    open: Option<Open>,
    /// It fails the test even if a subagent or a program took it for an answer.
    failure: Option<String>,
}

#[derive(Default)]
struct Open {
    name: String,
    /// Those that are left, or while recording those so far.
    exchanges: VecDeque<Value>,
    requests: Requests,
    calls: usize,
}

impl Fixtures {
    pub(super) fn new(folder: PathBuf, provider: Option<Box<dyn Model>>) -> Self {
        Self { folder, provider, open: None, failure: None }
    }

    /// Makes it ready for the next test, and tells why the last one failed, if it knows.
    pub(super) fn reset(&mut self) -> Option<String> {
        self.open = None;
        self.failure.take()
    }

    pub(super) fn open(&mut self, name: &str) -> Result<()> {
        if self.open.is_some() {
            return Err(Error::Failed("with-fixtures cannot be inside another".into()));
        }
        let exchanges = if self.provider.is_some() { Vec::new() } else { self.read(name)? };
        self.open =
            Some(Open { name: name.into(), exchanges: exchanges.into(), ..Open::default() });
        Ok(())
    }

    pub(super) fn close(&mut self) -> Result<()> {
        let Some(Open { name, exchanges, calls, .. }) = self.open.take() else { return Ok(()) };
        match (&self.failure, &self.provider) {
            (Some(failure), _) => Err(Error::Failed(failure.clone())),
            (None, None) if exchanges.is_empty() => Ok(()),
            (None, None) => Err(Error::Failed(format!(
                "the agent made {calls} of the {} model calls in {name}",
                calls + exchanges.len()
            ))),
            (None, Some(_)) => {
                let file = json!({"schema_version": SCHEMA_VERSION, "exchanges": exchanges});
                let text = evidence::terminal_json(&format!("{file:#}\n"));
                let (folder, name) = Folder::open(&self.folder)?.make_way(&name)?;
                folder.replace(name, text.as_bytes(), SHARED)
            }
        }
    }

    pub(super) fn answer(&mut self, request: &Value) -> Result<Value> {
        let answer = self.exchange(request);
        if let Err(error) = &answer {
            self.failure.get_or_insert(error.to_string());
        }
        answer
    }

    fn exchange(&mut self, request: &Value) -> Result<Value> {
        let outside = || Error::Failed("the agent called the model outside with-fixtures".into());
        let Open { name, exchanges, requests, calls } = self.open.as_mut().ok_or_else(outside)?;
        *calls += 1;
        if let Some((provider, object)) = self.provider.as_mut().zip(request.as_object()) {
            let response = provider.call(request, &mut Nobody)?;
            let mut exchange = requests.shorten(object);
            exchange["response"] = response.clone();
            exchanges.push_back(exchange);
            return Ok(response);
        }
        let exchange = exchanges.pop_front();
        let mut exchange =
            exchange.ok_or_else(|| Error::Failed(format!("{name} has no model call {calls}")))?;
        let recorded = requests.restore(&exchange).filter(|_| exchange["response"].is_object());
        let malformed = || Error::Failed(format!("{name}: exchange {calls} is malformed"));
        let (place, recorded) =
            (format!("model call {calls} of {name}"), recorded.ok_or_else(malformed)?);
        match Divergence::between(&place, &recorded.into(), request) {
            Some(divergence) => Err(Error::Failed(divergence.to_text())),
            None => Ok(exchange["response"].take()),
        }
    }

    fn read(&self, name: &str) -> Result<Vec<Value>> {
        let wrong = |why: &str| Error::Failed(format!("{name}: {why}"));
        let bytes = Folder::open(&self.folder)?.read_below(name, MAX_BYTES)?;
        let bytes = bytes.ok_or_else(|| wrong("there is no such fixture; --record makes it"))?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let mut file: Value = serde_json::from_slice(bytes).map_err(|it| wrong(&it.to_string()))?;
        if file["schema_version"].as_u64() > Some(SCHEMA_VERSION) {
            return Err(wrong("a newer runnerd wrote it; upgrade runnerd"));
        }
        match file.get_mut("exchanges").map(Value::take) {
            Some(Value::Array(exchanges)) => Ok(exchanges),
            _ => Err(wrong("it has no list of \"exchanges\"")),
        }
    }
}
