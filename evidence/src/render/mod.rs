//! Receipts and events for people. Whatever an agent may have written stays text.

mod audit;
mod event;
mod filter;
mod inert;
mod markdown;
mod sections;
mod terminal;
pub mod wording;

pub use audit::AUDIT_CSV_HEADER;
pub use event::CSV_HEADER;
pub use filter::TerminalFilter;
pub use inert::{csv_cell, markdown_code, terminal_json, terminal_line};
pub use wording::against;
