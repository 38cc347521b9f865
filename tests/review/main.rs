//! The reviewer's commands and the console, through the real binary.

mod access;
mod browser;
mod bulk;
mod fleet;
mod hindsight;
mod hostile;
mod proof;
mod scene;
mod searching;
