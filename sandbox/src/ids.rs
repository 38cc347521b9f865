//! Host uids that belong to one sandbox alone.

use rustix::rand::{GetRandomFlags, getrandom};

use crate::error::{Error, Result, Step};
use crate::lease::Lease;

/// The uid and gid of a command, as seen inside. Id 0 is the init's, and owns what is locked.
pub const AGENT_ID: u32 = 1000;

/// Above the range that systemd and `useradd` hand to containers.
const FIRST: u32 = 0x7000_0000;
const WIDTH: u32 = 1024;
const SLOTS: u32 = 1 << 16;

/// A lease on a range of host uids and gids. The kernel ends it when the holder dies.
#[derive(Debug)]
pub struct Ids {
    base: u32,
    _lease: Lease,
}

impl Ids {
    /// Takes a range that no other sandbox on this host holds.
    pub fn lease() -> Result<Self> {
        let lease = Lease::open("ids.lock")?;
        let mut random = [0; 4];
        getrandom(&mut random, GetRandomFlags::empty()).step("pick host uids")?;
        let start = u32::from_ne_bytes(random) % SLOTS;
        for slot in (start..SLOTS).chain(0..start) {
            if lease.take(slot)? {
                return Ok(Self { base: FIRST + slot * WIDTH, _lease: lease });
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

    /// The host id of a jailed helper. It is not mapped into the sandbox.
    pub(crate) fn helper(&self) -> u32 {
        self.base + WIDTH - 1
    }
}
