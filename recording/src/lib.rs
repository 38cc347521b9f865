//! An attempt's model calls, as they are kept, shown and replayed. `docs/recording.md` is the manual.
//!
//! The gateway gives each request and reply to a [`Writer`]. That makes the [`Line`]s of two files: the
//! recording, which holds them whole, and the transcript, whose [`Entry`]s have one form for every
//! API. A [`Player`] answers requests from those lines, and [`first_difference`] compares two runs.
//!
//! It does no I/O, and trusts none of its input. Only the broker calls what parses a request or a
//! reply. The supervisor reads just the first line and the entries, which have fixed types.

mod changes;
mod compare;
mod conversation;
mod entry;
mod line;
mod player;
mod stream;
mod writer;

pub use compare::{Difference, first_difference, steps_naming};
pub use conversation::Api;
pub use entry::{Entry, Kind, Transcript};
pub use line::{Body, Error, Line, MAX_LINE_BYTES, Reply, Screening, Started};
pub use player::Player;
pub use writer::{Call, Request, Writer};
