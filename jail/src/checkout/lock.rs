//! The lock: the agent owns what it may edit, and nothing else that is tracked.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use monitor_client::{AGENT_ID, NewFile};
use policy::{EditRules, RepoPath};
use rustix::fs::{
    AtFlags, Gid, Mode, Stat, Timespec, Timestamps, Uid, chmodat, chownat, utimensat,
};

use crate::files::{self, ancestors, components, join};
use crate::git::{EntryMode, TreeEntry};
use crate::view::{self, Kind};

/// Every checked-out file has this time. It is long past, so git never doubts the index.
const CHECKOUT_TIME: Timespec = Timespec { tv_sec: 1_000_000_000, tv_nsec: 0 };

/// Who owns a file, and its mode. The group is always the agent's.
#[derive(Clone, Copy)]
pub struct Ownership {
    pub locked: bool,
    pub kind: Kind,
    pub mode: u32,
}

impl Ownership {
    pub fn new(kind: Kind, locked: bool) -> Self {
        let mode = match kind {
            // Sticky and group-writable: the agent can add names, and remove only its own.
            Kind::Dir if locked => 0o1775,
            Kind::Dir | Kind::Executable => 0o755,
            _ => 0o644,
        };
        Self { locked, kind, mode }
    }

    /// As a file of a checkout has it.
    pub fn of(stat: &Stat) -> Self {
        Self { locked: stat.st_uid != AGENT_ID, kind: Kind::of(stat), mode: stat.st_mode & 0o1777 }
    }

    /// A small file or a folder that has it.
    pub fn new_file(self, path: &[u8], content: Option<&[u8]>) -> NewFile {
        NewFile {
            path: path.into(),
            content: content.map(Into::into),
            locked: self.locked,
            mode: self.mode,
        }
    }

    /// Gives it to a name that nobody else is changing.
    pub(crate) fn apply(self, dir: impl AsFd, name: &[u8]) -> io::Result<()> {
        let owner = Uid::from_raw(if self.locked { 0 } else { AGENT_ID });
        chownat(&dir, name, Some(owner), Some(Gid::from_raw(AGENT_ID)), AtFlags::SYMLINK_NOFOLLOW)?;
        if self.kind != Kind::Link {
            chmodat(&dir, name, Mode::from_raw_mode(self.mode), AtFlags::empty())?;
        }
        Ok(())
    }
}

/// The lock of one commit under one policy.
pub struct Lock<'a> {
    /// Without them, the agent owns everything.
    rules: Option<&'a EditRules>,
    /// The folders above a locked file.
    folders: HashSet<Vec<u8>>,
}

impl<'a> Lock<'a> {
    /// `entries` are those of the repository at `root`, which is empty for the outermost one.
    pub fn new(rules: Option<&'a EditRules>, root: &[u8], entries: &[TreeEntry]) -> Self {
        let mut folders = HashSet::new();
        let Some(editable) = rules else { return Self { rules, folders } };
        for entry in entries.iter().filter(|entry| entry.mode != EntryMode::Tree) {
            let path = join(root, &entry.path);
            let submodule = (entry.mode == EntryMode::Submodule).then_some(&path[..]);
            let above = || ancestors(&path).chain(submodule);
            if above().next_back().is_some_and(|nearest| !folders.contains(nearest))
                && !editable.may_edit(&RepoPath::new(path.clone()))
            {
                folders.extend(above().map(<[u8]>::to_vec));
            }
        }
        Self { rules, folders }
    }

    pub fn add_folders_above(&mut self, locked: &[u8]) {
        self.folders.extend(ancestors(locked).map(<[u8]>::to_vec));
    }

    pub fn ownership(&self, path: &[u8], kind: Kind) -> Ownership {
        let Some(rules) = self.rules else { return Ownership::new(kind, false) };
        match path {
            b".git/hooks" => Ownership { locked: true, kind, mode: 0o755 },
            // The root is above `.git/config`.
            b"" | b".git" | b".git/config" => Ownership::new(kind, true),
            _ if components(path).any(|name| name == b".git") => Ownership::new(kind, false),
            _ if kind == Kind::Dir => Ownership::new(kind, self.folders.contains(path)),
            _ => Ownership::new(kind, !rules.may_edit(&RepoPath::new(path))),
        }
    }

    /// Sets the owner, mode and time of `name` and all below it, and gives the disk space that they take.
    pub(crate) fn apply(&self, dir: BorrowedFd, name: &[u8], path: &[u8]) -> io::Result<u64> {
        let stat = view::stat(dir, name)?.ok_or(io::ErrorKind::NotFound)?;
        let kind = Kind::of(&stat);
        let mut bytes = stat.st_blocks.unsigned_abs() * 512;
        if kind == Kind::Dir {
            let folder = files::open_dir(dir, name)?;
            for inner in files::names(&folder)? {
                let inner = inner?;
                bytes += self.apply(folder.as_fd(), &inner, &join(path, &inner))?;
            }
        }
        self.ownership(path, kind).apply(dir, name)?;
        // Git distrusts an entry that is no older than the index.
        if !path.ends_with(b".git/index") {
            let times = Timestamps { last_access: CHECKOUT_TIME, last_modification: CHECKOUT_TIME };
            utimensat(dir, name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
        }
        Ok(bytes)
    }
}
