//! Anthropic's Messages format. No I/O.

mod read;
mod write;

pub(crate) use read::{read_event, read_whole};
pub(crate) use write::write;
