//! Runs the built-in agent's Kernel source, and answers its effects under a policy, a budget and a
//! trace that no source can rebind. `docs/built-in-agent.md` is the manual.
//!
//! A [`Configuration`] says what is allowed. A [`Session`] evaluates a [`Package`] and reaches the
//! outside only through its [`World`]; [`live`] has the real parts of one. A [`Receipt`] is derived
//! from the trace afterwards.
//!
//! It trusts the user's own configuration, and what the user has trusted by digest. It trusts no
//! model, no source and no file of the repository. Text that it returns or shows may be theirs, so
//! whoever prints it escapes it.

mod attempt;
mod config;
mod document;
mod error;
mod folder;
pub mod live;
mod receipt;
mod records;
mod rules;
mod session;
mod source;
mod trace;
mod world;

pub use agent_tools::{ChangedSet, Outcome, Totals, Undone};
pub use attempt::AttemptFolder;
pub use config::{Configuration, Effort, Grant, Places, Settings};
pub use error::{Error, Result};
pub use receipt::Receipt;
pub use records::{Conversation, Records};
pub use rules::Policy;
pub use session::{Session, Start};
pub use source::{Package, Source};
pub use trace::{Trace, TraceReader};
pub use world::{Answer, Call, Growth, Memory, Model, Output, Plan, Question, Tools, User, World};
