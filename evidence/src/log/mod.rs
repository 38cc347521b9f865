//! A hash chain of JSON lines: each line names the hash of the one before it.

mod reader;
mod scrub;
mod writer;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest, Sha256};

pub use reader::Reader;
pub use writer::Log;
pub(crate) use writer::position_before;

use crate::{ChainError, Event, SCHEMA};

/// The longest line that is written or read.
const MAX_LINE_BYTES: u64 = 256 << 20;

/// What a chained log can hold.
pub trait Entry: Serialize + DeserializeOwned {
    /// The entry which says that half a line was removed after a crash.
    fn torn_line(bytes: u64) -> Self;
}

impl Entry for Event {
    fn torn_line(bytes: u64) -> Self {
        Self::TornLine { bytes }
    }
}

/// One line of a log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record<E = Event> {
    /// Counts from 1.
    pub seq: u64,
    #[serde(serialize_with = "with_microseconds")]
    pub time: Timestamp,
    /// Empty for an audit event that concerns no attempt.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub attempt: String,
    #[serde(flatten)]
    pub event: E,
    pub prev: String,
}

/// A fixed width lets times be sorted as text.
fn with_microseconds<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.6}"))
}

/// A place between two lines of a log, from which reading can resume. The default is the start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub events: u64,
    pub bytes: u64,
    pub last_hash: String,
}

impl Default for Position {
    fn default() -> Self {
        Self { events: 0, bytes: 0, last_hash: format!("sha256:{}", "0".repeat(64)) }
    }
}

impl Position {
    /// The place after `line`, which is given without its line end.
    fn after(&self, line: &[u8]) -> Self {
        Self {
            events: self.events.saturating_add(1),
            bytes: self.bytes + line.len() as u64 + 1,
            last_hash: format!("sha256:{}", hex::encode(Sha256::digest(line))),
        }
    }
}

/// The keys that every version shares, which are read before the rest is interpreted.
struct Link {
    seq: u64,
    prev: String,
}

impl Link {
    fn parse(line: &[u8], event: u64) -> Result<Self, ChainError> {
        #[derive(Deserialize)]
        struct Keys {
            schema: Option<u32>,
            seq: Option<u64>,
            prev: Option<String>,
        }
        match serde_json::from_slice(line).map_err(|error| ChainError::malformed(event, error))? {
            Keys { schema: Some(schema), .. } if schema > SCHEMA => {
                Err(ChainError::NewerSchema(schema))
            }
            Keys { seq: Some(seq), prev: Some(prev), .. } => Ok(Self { seq, prev }),
            _ => Err(ChainError::malformed(event, "it lacks `seq` or `prev`")),
        }
    }
}
