//! Putting the agent's memory where it expects it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;

use rustix::fs::{Mode, OFlags, mkdirat};

use super::Checkout;
use crate::{MEMORY_PATH, Result};
use jail::checkout::Ownership;
use jail::error::Context;
use jail::files;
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
    ///
    /// `first_id` is the host id of the attempt's uid 0.
    pub fn plant_memory(
        &self,
        upper: BorrowedFd,
        first_id: u32,
        content: &[u8],
    ) -> Result<Planted> {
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
            mkdirat(upper, FOLDER, Mode::RWXU)?;
            let file = files::open_beneath(
                upper,
                MEMORY_PATH.as_bytes(),
                OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL,
            )?;
            File::from(file).write_all(content)?;
            Ownership::new(Kind::File, false).apply(upper, MEMORY_PATH.as_bytes(), first_id)?;
            folder.apply(upper, FOLDER, first_id)?;
            Ok(Planted::Yes)
        };
        plant().context(format_args!("write {MEMORY_PATH}"))
    }
}
