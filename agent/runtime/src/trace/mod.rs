//! The trace: one JSON object a line for each thing that a run did.

mod reader;
mod requests;
mod writer;

pub use reader::TraceReader;
pub(crate) use requests::Requests;
pub use writer::Trace;

/// The version that `run-started` states. A new kind of event, or a new key, does not change it.
pub(crate) const SCHEMA_VERSION: u64 = 1;
