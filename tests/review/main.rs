//! The reviewer's commands and the console, through the real binary.

mod access;
mod browser;
mod bulk;
mod fixture;
mod fleet;
mod hostile;
mod policy_replay;
mod proof;
mod searching;
