//! Host uids that belong to one sandbox alone.

use std::os::fd::{AsFd, BorrowedFd};

use crate::error::{Error, Result, Step};
use crate::lease::Lease;

/// The uid and gid of a command, as seen inside. Id 0 is the init's, and owns what is locked.
pub const AGENT_ID: u32 = 1000;

const WIDTH: u32 = 1024;
const SLOTS: u32 = 1 << 16;

/// A lease on a range of host uids and gids. The kernel ends it when the holder dies.
#[derive(Debug)]
pub struct Ids {
    base: u32,
    lease: Lease,
}

impl Ids {
    /// Above the range that systemd and `useradd` hand to containers.
    pub(crate) const FIRST: u32 = 0x7000_0000;

    /// Takes a range that no other sandbox on this host holds.
    pub fn lease() -> Result<Self> {
        let lease = Lease::open("ids.lock")?;
        let start = crate::sys::random().step("pick host uids")? as u32 % SLOTS;
        for slot in (start..SLOTS).chain(0..start) {
            if lease.take(slot)? {
                return Ok(Self { base: Self::FIRST + slot * WIDTH, lease });
            }
        }
        Err(Error(format!("all {SLOTS} ranges of host uids are in use")))
    }

    /// The host id that is 0 inside.
    pub fn base(&self) -> u32 {
        self.base
    }

    /// The host id that is [`AGENT_ID`] inside.
    pub fn agent(&self) -> u32 {
        self.base + AGENT_ID
    }

    /// The first id of the range that `id` is in.
    pub fn base_of(id: u32) -> u32 {
        id - id % WIDTH
    }

    /// Whether the id is in a range that can be leased.
    pub fn is_leased(id: u32) -> bool {
        (Self::FIRST..Self::FIRST + SLOTS * WIDTH).contains(&id)
    }

    /// Whoever has a copy of it keeps the lease alive.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.lease.file.as_fd()
    }

    /// The host id of a jailed helper. It is not mapped into the sandbox.
    pub(crate) fn helper(&self) -> u32 {
        self.base + WIDTH - 1
    }
}
