//! Snapshots: the result of setup, kept so that later attempts can skip it.

use std::fs;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use jail::copy::{Copied, Job, Target};
use jail::error::Context;
use jail::files::{self, ancestors};
use jail::{Launcher, Needs, Session};
use monitor_client::{Found, Place, Role, Want};
use policy::{Lock, RepoPath};

use crate::checkout::TREE;
use crate::credentials::Credentials;
use crate::entries::{Lease, RepoEntries};
use crate::{Checkout, CommitId, EntryKind, Error, FileRead, MEMORY_PATH, Result, Watch};

const HOME: &str = "home";
const IMAGE: &str = "image";
const SYSTEM: &str = "system";
const CONTAINERS: &str = "containers";

/// Setup covers it only by making a repository of its own, which can serve no other commit.
const ALTERNATES: &[u8] = b".git/objects/info/alternates";

/// What a snapshot depends on, beside the repository and the lock.
#[derive(Clone, Debug)]
pub struct SnapshotKey(String);

impl SnapshotKey {
    /// `inputs` are the image, the command and whatever else shapes setup. `paths` are the `--cache-key` files.
    pub fn new(
        checkout: &Checkout,
        inputs: &[&str],
        paths: &[&str],
        watch: &Watch,
    ) -> Result<Self> {
        const MAX_BYTES: u64 = 64 << 20;
        let mut paths = paths.to_vec();
        paths.sort_unstable();
        let mut parts = vec![checkout.lock_key.clone(), files::digest(inputs)];
        parts.extend(checkout.linked_content.iter().cloned());
        for (path, read) in paths.iter().zip(checkout.mirror.read_files(
            checkout.commit(),
            &paths,
            MAX_BYTES,
            watch,
        )?) {
            let FileRead::Bytes(content) = read else {
                let commit = checkout.commit();
                return Err(Error::Invalid(format!(
                    "the cache key {path:?} must be a regular file of at most 64 MiB in commit {commit}"
                )));
            };
            parts.push(files::digest([path.as_bytes(), &content]));
        }
        Ok(Self(files::digest(parts)))
    }
}

/// What setup left, with its processes dead and before anything of the agent's is added.
pub struct SetupResult<'a> {
    /// Setup's upper directory, unmounted and [locked again](Checkout::relock).
    pub upper: BorrowedFd<'a>,
    pub home: BorrowedFd<'a>,
    /// The upper directory of a stored image.
    pub image: Option<BorrowedFd<'a>>,
    /// The one beneath that, which the image's root wrote.
    pub system: Option<BorrowedFd<'a>>,
    /// The container engine's images.
    pub containers: Option<BorrowedFd<'a>>,
    /// The attempt's live credentials, each in every encoding.
    pub credentials: &'a [Vec<u8>],
    /// Only then may the snapshot serve other commits.
    pub on_default_branch: bool,
    pub max_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Saved {
    Kept,
    NotKept { reason: String },
}

/// A snapshot in use. Its layers stay in the cache while it lives.
#[derive(Debug)]
pub struct Snapshot {
    saved: Lease,
    /// For another commit than the snapshot's own: what differs between the two.
    update: Option<Lease>,
}

impl Snapshot {
    /// Finds a snapshot that is right for this checkout. Without one, setup must run.
    pub fn restore(
        checkout: &Checkout,
        key: &SnapshotKey,
        jails: &dyn Launcher,
        watch: &Watch,
    ) -> Result<Option<Self>> {
        let entries = entries(checkout);
        if let Some((saved, _)) =
            entries.lease::<CommitId>(&entries.name(&[&key.0, checkout.commit().as_str()]))?
        {
            return Ok(Some(Self { saved, update: None }));
        }
        let marked = entries.lease_marked::<CommitId>(&key.0)?;
        let Some((saved, made_on)) = marked.and_then(|(mut one, on)| Some((one.pop()?, on))) else {
            return Ok(None);
        };
        let update = update_layer(checkout, &saved, &made_on, jails, watch)?;
        Ok(update.map(|update| Self { saved, update: Some(update) }))
    }

    /// Keeps the result of setup, unless it is unfit to be kept.
    pub fn save(
        checkout: &Checkout,
        key: &SnapshotKey,
        result: &SetupResult,
        jails: &dyn Launcher,
        watch: &Watch,
    ) -> Result<Saved> {
        watch.report("Saving the result of setup");
        let scratch = checkout.mirror.cache.scratch()?;
        let entry = scratch.path().join("entry");
        fs::create_dir(&entry).context("make a folder for the snapshot")?;
        let bytes = match copy(result, &entry, jails, watch) {
            Err(Error::Invalid(reason)) => return Ok(Saved::NotKept { reason }),
            copied => copied?,
        };
        let entries = entries(checkout);
        let name = entries.name(&[&key.0, checkout.commit().as_str()]);
        let _building = entries.lock(watch)?;
        let saved = match entries.lease::<CommitId>(&name)? {
            Some((earlier, _)) => earlier,
            None => entries.insert(&name, &entry, bytes, checkout.commit())?,
        };
        if result.on_default_branch {
            entries.mark(&key.0, std::slice::from_ref(&saved))?;
        }
        Ok(Saved::Kept)
    }

    /// The layers that go above [`Checkout::layers`], top first, each to be idmapped.
    pub fn layers(&self) -> Vec<PathBuf> {
        self.update.iter().chain([&self.saved]).map(|lease| lease.path.join(TREE)).collect()
    }

    /// The lower layer for the agent's home, to be idmapped.
    pub fn home(&self) -> PathBuf {
        self.saved.path.join(HOME)
    }

    /// The layer that goes above a stored image, to be idmapped.
    pub fn image(&self) -> Option<PathBuf> {
        self.part(IMAGE)
    }

    /// The layer between that one and the image.
    pub fn system(&self) -> Option<PathBuf> {
        self.part(SYSTEM)
    }

    /// The images that setup pulled or built.
    pub fn containers(&self) -> Option<PathBuf> {
        self.part(CONTAINERS)
    }

    fn part(&self, name: &str) -> Option<PathBuf> {
        Some(self.saved.path.join(name)).filter(|layer| layer.exists())
    }
}

/// Their `jails` have the ids of the attempt whose folders they are given.
impl Checkout {
    /// Restores the lock in setup's upper directory, which is no longer mounted.
    pub fn relock(&self, upper: BorrowedFd, jails: &dyn Launcher, watch: &Watch) -> Result<()> {
        let (job, needs) = (Job::Relock { layers: self.layers() }, self.needs(None, Some(upper)));
        if self.lock == Lock::None { Ok(()) } else { run(&job, &needs, jails, watch).map(drop) }
    }

    /// Makes the empty `folder` a layer of the files that differ from commit `since`, to go above
    /// what setup made on that commit.
    pub fn write_changes_since(
        &self,
        since: &CommitId,
        folder: BorrowedFd,
        jails: &dyn Launcher,
        watch: &Watch,
    ) -> Result<()> {
        let paths = self.mirror.repo.changed_paths(since, self.commit(), watch)?;
        let job = Job::Paths { layers: self.layers(), paths, into: None };
        run(&job, &self.needs(None, Some(folder)), jails, watch).map(drop)
    }

    fn needs<'a>(&self, write: Option<PathBuf>, folder: Option<BorrowedFd<'a>>) -> Needs<'a> {
        let (write, descriptors) = (Vec::from_iter(write), Vec::from_iter(folder));
        Needs { role: Role::Copy, read: self.layers(), write, descriptors }
    }
}

fn run(job: &Job, needs: &Needs, jails: &dyn Launcher, watch: &Watch) -> Result<u64> {
    let check = || watch.check();
    Session::start(jails, needs, "prepare the workspace", &check)?.run(job, |(), _| Ok(true))
}

/// Has a jail copy the result into `entry`, and gives its size. One that is unfit is `Invalid`.
fn copy(result: &SetupResult, entry: &Path, jails: &dyn Launcher, watch: &Watch) -> Result<u64> {
    const ACTION: &str = "save the result of setup";
    let parts = [
        (TREE, Some(result.upper)),
        (HOME, Some(result.home)),
        (IMAGE, result.image),
        (SYSTEM, result.system),
        (CONTAINERS, result.containers),
    ];
    let (names, sources): (Vec<_>, Vec<_>) =
        parts.into_iter().filter_map(|(name, source)| Some((name, source?))).unzip();
    let target = |&name: &&str| Target {
        folder: entry.join(name),
        skip: (name == TREE).then(|| MEMORY_PATH.into()),
        is_exact: [SYSTEM, CONTAINERS].contains(&name),
    };
    let job = Job::Trees {
        trees: names.iter().map(target).collect(),
        max_bytes: result.max_bytes,
        shows_content: !result.credentials.is_empty(),
    };
    let (credentials, mut opaque) = (Credentials::new(result.credentials)?, Vec::new());
    let check = |Copied { tree, path, is_folder }, content: &mut dyn io::Read| {
        let unfit = |fault| Err(Error::Invalid(format!("{} {fault}", RepoPath::new(&path[..]))));
        if credentials.in_bytes(&path) {
            return Err(Error::Invalid("a file's name holds a live credential".into()));
        }
        if credentials.in_stream(content).context(ACTION)? {
            return unfit("holds a live credential");
        }
        let source = sources.get(tree).filter(|_| is_folder && names[tree] != CONTAINERS);
        let Some(&source) = source else { return Ok(true) };
        match Place::Workspace(source).look(&path, Want::Marks).context(ACTION)?.0 {
            // It would show another commit's files under the new name.
            Found::Folder { redirected: true, .. } => {
                return unfit("is a tracked folder that setup renamed");
            }
            Found::Folder { opaque: true, .. } => {
                opaque.push(files::join(names[tree].as_bytes(), &path))
            }
            _ => {}
        }
        Ok(true)
    };
    let (read, write, descriptors) = (Vec::new(), vec![entry.into()], sources.clone());
    let needs = Needs { role: Role::Copy, read, write, descriptors };
    let bytes = Session::start(jails, &needs, ACTION, &|| watch.check())?.run(&job, check)?;
    Place::mark_opaque(entry, opaque).map(|()| bytes).context(ACTION)
}

fn entries(checkout: &Checkout) -> RepoEntries<'_> {
    RepoEntries { mirror: &checkout.mirror, kind: EntryKind::Snapshot }
}

/// Whether a layer replaces or hides what is below it at `path`.
fn covers(layer: &Path, path: &[u8]) -> io::Result<bool> {
    for above in ancestors(path).chain([path]) {
        match Place::State(layer).look(above, Want::Marks)?.0 {
            Found::Absent => return Ok(false),
            Found::Folder { opaque: false, .. } => {}
            _ => break,
        }
    }
    Ok(true)
}

/// A layer with the changed files and the folders above them, as the checkout has them.
/// There is none if the snapshot would hide one of those files.
///
/// The folders carry this commit's lock in place of the snapshot's. The files get the present time,
/// or make and Python would take what setup built from their old versions for current.
fn update_layer(
    checkout: &Checkout,
    saved: &Lease,
    made_on: &CommitId,
    jails: &dyn Launcher,
    watch: &Watch,
) -> Result<Option<Lease>> {
    let entries = RepoEntries { mirror: &checkout.mirror, kind: EntryKind::Checkout };
    let saved_at = saved.made_at()?;
    let name = entries.name(&[&saved.name, &format!("{saved_at:?}"), &checkout.leases[0].name]);
    // An existing layer shows that the snapshot fits, so a repeat runs no git and waits for no builder.
    if let Some((lease, ())) = entries.lease(&name)? {
        return Ok(Some(lease));
    }
    let changed = checkout.mirror.repo.changed_paths(made_on, checkout.commit(), watch)?;
    for path in changed.iter().map(Vec::as_slice).chain([ALTERNATES]) {
        if covers(&saved.path.join(TREE), path).context("read a snapshot")? {
            return Ok(None);
        }
    }
    let build = |entry: &Path| {
        let job =
            Job::Paths { layers: checkout.layers(), paths: changed, into: Some(entry.join(TREE)) };
        run(&job, &checkout.needs(Some(entry.into()), None), jails, watch).map(|bytes| (bytes, ()))
    };
    entries.lease_or_build(&name, watch, build).map(|(lease, ())| Some(lease))
}
