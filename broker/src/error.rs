//! What ends the broker early.

use std::io;
use std::time::Duration;

/// Why the broker ended without being told to.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("start the broker: {0}")]
    Start(io::Error),
    #[error("start the model gateway: {0}")]
    Gateway(#[from] gateway::SettingsError),
    #[error("talk to the runner: {0}")]
    Control(#[from] io::Error),
    #[error("the runner must send its configuration first, and once")]
    OutOfOrder,
    #[error(
        "the runner logged no event for {0:?}, so egress has stopped; check the state directory's disk"
    )]
    Unrecorded(Duration),
    #[error("it panicked: {0}")]
    Panic(String),
}
