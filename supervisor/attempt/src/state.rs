//! The state directory. `docs/operating.md` lists what is in it.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use evidence::{Action, AttemptDir, AuditLog, Keys, Receipt};
use rustix::fs::{FallocateFlags, fallocate};
use store::{FleetConfig, Store};

use crate::error::{Context, Result, invalid};

/// Raised when an older runnerd could misread the layout.
const VERSION: &str = "1";

const RESERVE: &str = "cache/reserve";
const RESERVE_BYTES: u64 = 4 << 20;

/// The ending of the socket beside a running attempt's mark.
const SOCKET: &str = "sock";

/// The names at the top of the directory, and how the others there start.
#[rustfmt::skip]
const NAMES: [&str; 16] = [
    "attempts", "audit.checkpoint", "audit.jsonl", "cache", "daemon.lock", "disks", "doctor",
    "fleet-copies", "images", "keys", "lost", "lost+found", "published", "running", "services", "version",
];
const PREFIXES: [&str; 7] =
    [".tmp", "audit.checkpoint.", "host-id", "index.", "memory-", "runnerd.db", "runnerd-sample-"];

/// A state directory, which any number of threads and processes may use at once.
#[derive(Clone)]
pub struct State(PathBuf, Option<Store>);

impl State {
    /// Opens the directory, and makes it, for root alone, if need be.
    pub fn open(path: &Path) -> Result<Self> {
        let unusable = |cause: io::Error| {
            let fix = match cause.kind() {
                ErrorKind::PermissionDenied => "run this command as root",
                _ => "check state_dir in the configuration",
            };
            invalid(format!("cannot use the state directory {}: {cause}; {fix}", path.display()))
        };
        match fs::read_to_string(path.join("version")) {
            Ok(version) if version.trim() == VERSION => {}
            // Empty while another process is making the directory.
            Ok(version) if version.is_empty() => create(path).map_err(unusable)?,
            Ok(version) => {
                return Err(invalid(format!(
                    "the state directory {} has version {:?}, and this runnerd reads {VERSION}; \
                     upgrade runnerd",
                    path.display(),
                    version.trim()
                )));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => create(path).map_err(unusable)?,
            Err(error) => return Err(unusable(error)),
        }
        path.canonicalize().map(|path| Self(path, None)).map_err(unusable)
    }

    /// The names at the top of a state directory that are not runnerd's, as root finds them.
    ///
    /// The monitor closes the folder to other users. So one that is still open must hold nothing
    /// that they may need.
    pub(crate) fn foreign_names(path: &Path) -> Result<Vec<OsString>> {
        let is_private = path.metadata().is_ok_and(|top| top.uid() == 0 && top.mode() & 0o077 == 0);
        let mut foreign = Vec::new();
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            let (name, Ok(found)) = (entry.file_name(), entry.metadata()) else { continue };
            let is_ours = name.to_str().is_some_and(|name| {
                NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            });
            let (shown, inner) = (path.display(), entry.path());
            if is_ours && found.is_symlink() {
                return Err(invalid(format!(
                    "{inner:?} is a link, and none is followed in the state directory; put a folder \
                     in its place, and mount the link's target on that"
                )));
            }
            if is_ours || found.file_type().is_socket() {
                continue;
            }
            if !is_private && (found.is_dir() || found.uid() != 0) {
                return Err(invalid(format!(
                    "the state directory {shown} is open to other users, and holds {name:?}, which is \
                     not runnerd's; set state_dir to a folder of its own"
                )));
            }
            foreign.push(name);
        }
        Ok(foreign)
    }

    /// From now on the data key is the fleet's, and so are the attempts that can be read.
    pub(crate) fn join(self, fleet: Option<&FleetConfig>) -> Result<Self> {
        let fleet = fleet.map(|fleet| Ok::<_, crate::Error>(Store::join(fleet, self.audit()?)?));
        Ok(Self(self.0.clone(), fleet.transpose()?))
    }

    pub(crate) fn fleet(&self) -> Option<&Store> {
        self.1.as_ref()
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Opened anew at each call, to see a rotation.
    pub fn keys(&self) -> Result<Keys> {
        Ok(self
            .fleet()
            .into_iter()
            .fold(self.local_keys()?, |keys, fleet| keys.with_data_key(fleet.key().clone())))
    }

    pub(crate) fn local_keys(&self) -> Result<Keys> {
        Ok(Keys::open(&self.0.join("keys"))?)
    }

    pub fn audit(&self) -> Result<AuditLog> {
        Ok(AuditLog::open(&self.0)?)
    }

    /// Puts an attempt's counts by host into the audit log.
    pub(crate) fn audit_egress(&self, receipt: &Receipt) -> Result<()> {
        let Some(action) = Action::egress(&receipt.network) else { return Ok(()) };
        Ok(self.audit()?.append(&receipt.attempt, Some(&receipt.attempt), action)?)
    }

    pub fn images(&self) -> Result<images::Store> {
        Ok(images::Store::new(&self.0.join("images"))?)
    }

    pub fn cache(&self) -> Result<git::Cache> {
        Ok(git::Cache::open(&self.0.join("cache"))?)
    }

    pub fn free_space(&self) -> Result<u64> {
        let disk = rustix::fs::statvfs(&self.0).map_err(io::Error::from);
        disk.map(|it| it.f_bavail.saturating_mul(it.f_frsize))
            .context("measure the state directory's disk")
    }

    /// Whether so little is free that writes may fail for that.
    pub fn is_full(&self) -> bool {
        self.free_space().is_ok_and(|free| free < RESERVE_BYTES / 4)
    }

    /// Sets some blocks aside, for collecting and cancelling on a disk that has filled.
    pub(crate) fn keep_reserve(&self) {
        let path = self.0.join(RESERVE);
        if !path.exists() && self.free_space().is_ok_and(|free| free > 2 * RESERVE_BYTES) {
            let allocate = |file| Ok(fallocate(file, FallocateFlags::empty(), 0, RESERVE_BYTES)?);
            // Without it, only a full disk is harder to clear.
            let _ = File::create(path).and_then(allocate);
        }
    }

    /// Frees those blocks, if they are needed.
    pub fn spend_reserve(&self) {
        if self.is_full() {
            let _ = fs::remove_file(self.0.join(RESERVE));
        }
    }

    /// Where an attempt's evidence is or would be. Anything that is not an id is refused.
    pub fn attempt_dir(&self, id: &str) -> Result<AttemptDir> {
        let plain = |rest: &str| (1..=64).contains(&rest.len()) && rest.bytes().all(is_id_byte);
        if !id.strip_prefix("att_").is_some_and(plain) {
            return Err(invalid(format!(
                "{id:?} is not an attempt's id; `runnerd list` shows them"
            )));
        }
        Ok(AttemptDir::new(self.0.join("attempts").join(id), id))
    }

    /// The evidence of an attempt that exists, here or in the fleet.
    pub fn attempt(&self, id: &str) -> Result<AttemptDir> {
        let dir = self.attempt_dir(id)?;
        match self.fetch(&dir) {
            Err(error) if dir.path().exists() => {
                tracing::warn!(%error, "this host's copy may be out of date")
            }
            fetched => fetched?,
        }
        match dir.path().exists() {
            true => Ok(dir),
            false => Err(invalid(format!("there is no attempt {id}; `runnerd list` shows them"))),
        }
    }

    /// Every attempt, oldest first.
    pub fn attempts(&self) -> Result<Vec<AttemptDir>> {
        self.listed("attempts")
    }

    /// Deletes an attempt's evidence.
    pub fn remove(&self, attempt: &AttemptDir) -> Result<()> {
        fs::remove_dir_all(attempt.path())
            .context(format_args!("delete {}", attempt.path().display()))
    }

    /// The attempts that have started and not finished, so that recovery need not look at the rest.
    pub(crate) fn unfinished(&self) -> Result<Vec<AttemptDir>> {
        self.listed("running")
    }

    pub(crate) fn mark_unfinished(&self, id: &str) -> Result<()> {
        File::create(self.marker(id)).map(drop).context("mark the attempt as running")
    }

    /// Makes the marks survive a power cut.
    pub(crate) fn sync_marks(&self) -> Result<()> {
        File::open(self.0.join("running"))
            .and_then(|marks| marks.sync_all())
            .context("sync the state")
    }

    pub(crate) fn mark_finished(&self, id: &str) {
        self.keep_reserve();
        // A mark that stays only costs the next recovery a look.
        let _ = fs::remove_file(self.marker(id).with_extension(SOCKET));
        let _ = fs::remove_file(self.marker(id));
    }

    /// Calls `act` with the path of a running attempt's socket. A socket's path must be short, so
    /// that one leads through a descriptor.
    pub(crate) fn with_socket<T>(
        &self,
        id: &str,
        act: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let folder = File::open(self.0.join("running"))?;
        act(format!("/proc/self/fd/{}/{id}.{SOCKET}", folder.as_raw_fd()).as_ref())
    }

    fn marker(&self, id: &str) -> PathBuf {
        self.0.join("running").join(id)
    }

    fn listed(&self, folder: &str) -> Result<Vec<AttemptDir>> {
        let folder = self.0.join(folder);
        let names = fs::read_dir(&folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = Context::context(names, format_args!("list {}", folder.display()))?;
        names.sort_unstable();
        let dir = |name: OsString| self.attempt_dir(name.to_str()?).ok();
        Ok(names.into_iter().filter_map(dir).collect())
    }
}

fn is_id_byte(byte: u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

fn create(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    for folder in ["attempts", "running", "published", "services"] {
        DirBuilder::new().recursive(true).mode(0o700).create(path.join(folder))?;
    }
    fs::write(path.join("version"), format!("{VERSION}\n"))
}
