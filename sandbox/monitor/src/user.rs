//! The accounts that git runs as.

use std::ffi::OsString;
use std::io;

use nix::unistd::{self, Uid};
use rustix::thread::{self, set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use serde::{Deserialize, Serialize};

/// An account on this host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    /// Where git and ssh find this user's settings and keys for a URL.
    pub home: Option<OsString>,
    /// The user's `SSH_AUTH_SOCK`.
    pub ssh_agent: Option<OsString>,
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
    pub(crate) fn unprivileged() -> io::Result<Self> {
        if !unistd::geteuid().is_root() {
            let own = Self::with_uid(unistd::geteuid().as_raw(), unistd::getegid().as_raw());
            return Ok(Self { ssh_agent: std::env::var_os("SSH_AUTH_SOCK"), ..own });
        }
        let find = |name| unistd::User::from_name(name).ok()?.filter(|entry| !entry.uid.is_root());
        ["runnerd-git", "nobody"].into_iter().find_map(find).map(Self::from_entry).ok_or_else(
            || {
                let fix = "no account to fetch as: run `useradd --system runnerd-git`";
                io::Error::new(io::ErrorKind::InvalidInput, fix)
            },
        )
    }

    /// Whether a child must change its ids. Only root can, and anyone else stays who they are.
    pub(crate) fn needs_switch(&self) -> bool {
        self.uid != 0 && unistd::geteuid().is_root()
    }

    /// Runs `work` with no more access to files than the user has.
    pub(crate) fn act<T: Send>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        if !self.needs_switch() {
            return work();
        }
        // Only the effective ids, or the user could send this process a signal.
        sandbox::on_own_thread(|| {
            set_thread_groups(&[])?;
            set_thread_res_gid(None, thread::Gid::from_raw(self.gid), None)?;
            set_thread_res_uid(None, thread::Uid::from_raw(self.uid), None)?;
            work()
        })
    }

    fn from_entry(entry: unistd::User) -> Self {
        let (uid, gid) = (entry.uid.as_raw(), entry.gid.as_raw());
        Self { uid, gid, home: Some(entry.dir.into()), ssh_agent: None }
    }
}
