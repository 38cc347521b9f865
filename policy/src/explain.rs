//! A policy in words, for the people who write it and the agent that works under it.

mod briefing;
mod builtin;
mod rules;
mod warnings;

pub use rules::RuleRow;
