//! Putting the agent's memory where it expects it.

use std::io;
use std::os::fd::BorrowedFd;

use monitor_client::Place;

use super::Checkout;
use crate::{MEMORY_PATH, Result};
use jail::checkout::Ownership;
use jail::error::Context;
use jail::view::Kind;

const FOLDER: &[u8] = b".jern";

/// Whether the memory was put in place, or why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Planted {
    Yes,
    /// The repository has its own copy.
    Tracked,
    /// `.jern` is a link or a file.
    NoFolder,
}

impl Checkout {
    /// Writes [`MEMORY_PATH`] into an empty upper directory that is not mounted yet.
    pub fn plant_memory(&self, upper: BorrowedFd, content: &[u8]) -> Result<Planted> {
        let base = self.view()?;
        let plant = || -> io::Result<Planted> {
            // The upper folder's owner and mode replace the lower one's, so it must carry the lock.
            let folder = base
                .get(FOLDER)?
                .map_or(Ownership::new(Kind::Dir, false), |node| Ownership::of(&node.stat));
            if folder.kind != Kind::Dir {
                return Ok(Planted::NoFolder);
            }
            if base.at(MEMORY_PATH.as_bytes(), |_| Ok(()))?.is_some() {
                return Ok(Planted::Tracked);
            }
            let file =
                Ownership::new(Kind::File, false).new_file(MEMORY_PATH.as_bytes(), Some(content));
            Place::Workspace(upper)
                .write(vec![folder.new_file(FOLDER, None), file])
                .map(|()| Planted::Yes)
        };
        plant().context(format_args!("write {MEMORY_PATH}"))
    }
}
