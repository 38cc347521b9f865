//! The accounts that git runs as.

use std::io;
use std::path::PathBuf;

use nix::unistd::{self, Uid};
use rustix::thread::{self, set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use crate::{Error, Result};

/// An account on this host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    /// Where git and ssh find this user's settings and keys for a URL.
    pub home: Option<PathBuf>,
    /// The user's `SSH_AUTH_SOCK`.
    pub ssh_agent: Option<PathBuf>,
}

impl User {
    /// The account with this uid. Without a passwd entry it has `fallback_gid` and no home.
    pub fn with_uid(uid: u32, fallback_gid: u32) -> Self {
        match unistd::User::from_uid(Uid::from_raw(uid)) {
            Ok(Some(entry)) => Self::from_entry(entry),
            _ => Self { uid, gid: fallback_gid, home: None, ssh_agent: None },
        }
    }

    /// Who talks to a network when the caller names nobody. It is never root.
    pub fn unprivileged() -> Result<Self> {
        if !unistd::geteuid().is_root() {
            let ssh_agent = std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from);
            return Ok(Self {
                ssh_agent,
                ..Self::with_uid(unistd::geteuid().as_raw(), unistd::getegid().as_raw())
            });
        }
        ["runnerd-git", "nobody"]
            .into_iter()
            .find_map(|name| {
                unistd::User::from_name(name).ok().flatten().filter(|entry| !entry.uid.is_root())
            })
            .map(Self::from_entry)
            .ok_or_else(|| {
                Error::Invalid("no account to fetch as: run `useradd --system runnerd-git`".into())
            })
    }

    /// Whether a child must change its ids. Only root can, and anyone else stays who they are.
    pub fn needs_switch(&self) -> bool {
        self.uid != 0 && unistd::geteuid().is_root()
    }

    /// Runs `work` with no more access to files than the user has. Without one, it runs as it is.
    pub fn act<T: Send>(
        user: Option<&Self>,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let Some(user) = user.filter(|user| user.needs_switch()) else { return work() };
        // Only the effective ids, or the user could send this process a signal. They end with the thread.
        let switched = || {
            set_thread_groups(&[])?;
            set_thread_res_gid(None, thread::Gid::from_raw(user.gid), None)?;
            set_thread_res_uid(None, thread::Uid::from_raw(user.uid), None)?;
            work()
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, switched)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn from_entry(entry: unistd::User) -> Self {
        Self {
            uid: entry.uid.as_raw(),
            gid: entry.gid.as_raw(),
            home: Some(entry.dir),
            ssh_agent: None,
        }
    }
}
