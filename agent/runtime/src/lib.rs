//! Runs the built-in agent's Kernel source, and answers its effects under a policy, a budget and a
//! trace that no source can rebind. `docs/built-in-agent.md` is the manual.
//!
//! A [`Configuration`] says what is allowed. A [`Session`] evaluates a [`Package`] and reaches the
//! outside only through its [`World`]; [`live`] has the real parts of one. A [`Receipt`] is derived
//! from the trace afterwards, and a [`Replay`] runs the source again with the trace as its world.
//! [`golden`] and [`testing`] build an agent's regression tests on that.
//!
//! It trusts the user's own configuration, and what the user has trusted by digest. It trusts no
//! model, no source and no file of the repository. Text that it returns or shows may be theirs, so
//! whoever prints it escapes it.

mod attempt;
mod config;
mod document;
mod editor;
mod error;
mod folder;
pub mod golden;
pub mod live;
mod receipt;
mod records;
mod replay;
mod rules;
mod session;
mod source;
pub mod testing;
mod trace;
mod world;

pub use agent_tools::{ChangedSet, Outcome, Totals, Undone};
pub use attempt::AttemptFolder;
pub use config::{Configuration, Effort, Grant, Places, Settings, save_key};
pub use editor::Editor;
pub use error::{Error, Result};
pub use receipt::Receipt;
pub use records::{Conversation, Records};
pub use replay::{Divergence, Recorded, Replay};
pub use rules::Policy;
pub use session::{Session, Start};
pub use source::{Package, Source};
pub use trace::{Trace, TraceReader};
pub use world::{
    Answer, Call, Growth, Memory, Model, Nobody, Output, Plan, Question, Tools, User, World,
};
