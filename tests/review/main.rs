//! The reviewer's commands and the console, through the real binary.

mod access;
mod answers;
mod browser;
mod bulk;
mod feeds;
mod fixture;
mod fleet;
mod hostile;
#[path = "../agents/model.rs"]
#[expect(dead_code, reason = "the tests of agents use the rest")]
mod model;
mod policy_replay;
mod proof;
mod searching;
