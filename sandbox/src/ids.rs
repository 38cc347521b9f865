//! Host uids that belong to one sandbox alone.

use std::os::fd::{AsFd, BorrowedFd};

use crate::error::{Error, Result, Step};
use crate::lease::Lease;

/// The uid and gid of a command, as seen inside. Id 0 is the init's, and owns what is locked.
pub const AGENT_ID: u32 = 1000;

const WIDTH: u32 = 1024;
const SLOTS: u32 = 1 << 16;
/// A wide range has the ids up to this one. Those past the agent's lie in the slots after the first.
pub const LAST_WIDE_ID: u32 = 1 << 16;

/// A lease on a range of host uids and gids. The kernel ends it when the holder dies.
#[derive(Debug)]
pub struct Ids {
    base: u32,
    is_wide: bool,
    lease: Lease,
}

impl Ids {
    /// Above the range that systemd and `useradd` hand to containers.
    pub(crate) const FIRST: u32 = 0x7000_0000;

    /// Takes a range that no other sandbox on this host holds. A wide one has room for an image's users.
    pub fn lease(is_wide: bool) -> Result<Self> {
        let count = if is_wide { 1 + LAST_WIDE_ID / WIDTH } else { 1 };
        let lease = Lease::open("ids.lock")?;
        let start = crate::sys::random().step("pick host uids")? as u32 % SLOTS;
        for slot in (start..SLOTS).chain(0..start) {
            if slot + count <= SLOTS && lease.take(slot, count)? {
                return Ok(Self { base: Self::FIRST + slot * WIDTH, is_wide, lease });
            }
        }
        Err(Error(format!("all {SLOTS} ranges of host uids are in use")))
    }

    /// The lines of a user namespace's map by which these ids start at `first` inside.
    pub(crate) fn map(&self, first: u32) -> String {
        let (next, count) = (first + AGENT_ID + 1, LAST_WIDE_ID - AGENT_ID);
        let more = self.is_wide.then(|| format!("{next} {} {count}\n", self.base + WIDTH));
        format!("{first} {} {}\n{}", self.base, AGENT_ID + 1, more.unwrap_or_default())
    }

    /// The map of a container engine, whose root is the agent. Its user with the agent's number is
    /// the sandbox's last id, and its last id is the sandbox's id 0. The others keep their numbers.
    pub(crate) fn engine_map(&self) -> Result<String> {
        let (base, high, count) = (self.base, self.base + WIDTH, LAST_WIDE_ID - AGENT_ID - 1);
        let lines = [
            (0, self.agent(), 1),
            (1, base + 1, AGENT_ID - 1),
            (AGENT_ID, high + count, 1),
            (AGENT_ID + 1, high, count),
            (LAST_WIDE_ID, base, 1),
        ];
        let map = lines.map(|(inside, host, count)| format!("{inside} {host} {count}\n")).concat();
        self.is_wide
            .then_some(map)
            .ok_or_else(|| Error("an engine needs a wide range of ids".into()))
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
