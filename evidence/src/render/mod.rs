//! Receipts and events for people. Whatever an agent may have written stays text.

mod audit;
mod event;
mod filter;
mod markdown;
mod ocsf;
mod sections;
mod terminal;
pub mod wording;

pub use audit::AUDIT_CSV_HEADER;
pub use event::CSV_HEADER;
pub use filter::TerminalFilter;
pub use wording::against;
