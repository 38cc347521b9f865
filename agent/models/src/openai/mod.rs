//! OpenAI's Chat Completions format, as the compatible providers speak it. No I/O.

mod read;
mod write;

pub(crate) use read::{name_calls, read_chunk};
pub(crate) use write::write;
