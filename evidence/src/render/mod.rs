//! Receipts and events for people. Whatever an agent may have written stays text.

mod event;
mod filter;
mod inert;
mod markdown;
mod sections;
mod terminal;
mod wording;

pub use event::CSV_HEADER;
pub use filter::TerminalFilter;
pub use inert::{csv_cell, markdown_code, terminal_line};
pub use wording::against;
