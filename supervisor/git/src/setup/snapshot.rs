//! Snapshots: the result of setup, kept so that later attempts can skip it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;

use super::copy::{Copier, Stop};
use crate::cache::{Lease, RepoEntries};
use crate::checkout::TREE;
use crate::credentials::Credentials;
use crate::{Checkout, CommitId, EntryKind, Error, FileRead, MEMORY_PATH, Result, Watch};
use jail::checkout::Ownership;
use jail::error::Context;
use jail::files::{self, ancestors, as_path, components};
use jail::view::{self, Kind, Node, OPAQUE, View, has_mark};

const HOME: &str = "home";
const IMAGE: &str = "image";

/// What in `.git` speaks of one commit. On another, the checkout's version replaces setup's.
const GIT_STATE: [&str; 9] = [
    ".git/FETCH_HEAD",
    ".git/HEAD",
    ".git/ORIG_HEAD",
    ".git/index",
    ".git/logs",
    ".git/packed-refs",
    ".git/refs/heads/work",
    ".git/refs/remotes/origin/HEAD",
    ".git/shallow",
];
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
    /// The host id of the attempt's uid 0.
    pub first_id: u32,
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
    pub fn restore(checkout: &Checkout, key: &SnapshotKey, watch: &Watch) -> Result<Option<Self>> {
        let entries = entries(checkout);
        if let Some((saved, _)) =
            entries.lease::<CommitId>(&entries.name(&[&key.0, checkout.commit().as_str()]))?
        {
            return Ok(Some(Self { saved, update: None }));
        }
        let Some((saved, made_on)) = entries.lease_marked::<CommitId>(&key.0)? else {
            return Ok(None);
        };
        let update = update_layer(checkout, &saved, &made_on, watch)?;
        Ok(update.map(|update| Self { saved, update: Some(update) }))
    }

    /// Keeps the result of setup, unless it is unfit to be kept.
    pub fn save(
        checkout: &Checkout,
        key: &SnapshotKey,
        result: &SetupResult,
        watch: &Watch,
    ) -> Result<Saved> {
        watch.report("Saving the result of setup");
        let scratch = checkout.mirror.cache.scratch()?;
        let entry = scratch.path().join("entry");
        fs::create_dir(&entry).context("make a folder for the snapshot")?;
        let (credentials, first_id, max_bytes) =
            (Credentials::new(result.credentials)?, result.first_id, result.max_bytes);
        let mut copier =
            Copier { credentials, first_id, max_bytes, watch, bytes: 0, linked: HashMap::new() };
        let trees = [
            (Some(result.upper), TREE, &[MEMORY_PATH][..]),
            (Some(result.home), HOME, &[]),
            (result.image, IMAGE, &[]),
        ];
        let copy = |(source, name, skip): (Option<BorrowedFd>, _, _)| {
            source.map_or(Ok(()), |source| copier.tree(source, &entry.join(name), skip))
        };
        match trees.into_iter().try_for_each(copy) {
            Ok(()) => {}
            Err(Stop::Unfit(reason)) => return Ok(Saved::NotKept { reason }),
            Err(Stop::Failed(error)) => return Err(error),
        }
        let entries = entries(checkout);
        let name = entries.name(&[&key.0, checkout.commit().as_str()]);
        let _building = entries.lock(watch)?;
        let saved = match entries.lease::<CommitId>(&name)? {
            Some((earlier, _)) => earlier,
            None => entries.insert(&name, &entry, copier.bytes, checkout.commit())?,
        };
        if result.on_default_branch {
            entries.mark(&key.0, &saved)?;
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
        Some(self.saved.path.join(IMAGE)).filter(|layer| layer.exists())
    }
}

impl Checkout {
    /// Makes `folder` a layer of the files that differ from commit `since`, to go above what setup
    /// made on that commit. `first_id` is the host id of the attempt's uid 0.
    pub fn write_changes_since(
        &self,
        since: &CommitId,
        folder: &Path,
        first_id: u32,
        watch: &Watch,
    ) -> Result<()> {
        let changed = self.mirror.repo.changed_paths(since, self.commit(), watch)?;
        copy_paths(&self.view()?, &changed, folder, first_id)
            .map(drop)
            .context("copy the newer files")
    }
}

fn entries(checkout: &Checkout) -> RepoEntries<'_> {
    RepoEntries { mirror: &checkout.mirror, kind: EntryKind::Snapshot }
}

/// Whether a layer replaces or hides what is below it at `path`.
fn covers(layer: &Path, path: &[u8]) -> io::Result<bool> {
    let mut dir = OwnedFd::from(File::open(layer)?);
    for name in components(path) {
        let Some(stat) = view::stat(&dir, name)? else { return Ok(false) };
        if Kind::of(&stat) != Kind::Dir {
            return Ok(true);
        }
        dir = files::open_dir(&dir, name)?;
        if has_mark(&dir, OPAQUE)? {
            return Ok(true);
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
        let copied = copy_paths(&checkout.view()?, &changed, &entry.join(TREE), 0);
        Ok((copied.context("bring a snapshot up to date")?, ()))
    };
    entries.lease_or_build(&name, watch, build).map(|(lease, ())| Some(lease))
}

/// Copies the paths, and git's own record of the commit.
fn copy_paths(base: &View, paths: &[Vec<u8>], layer: &Path, first_id: u32) -> io::Result<u64> {
    let changed: HashSet<_> =
        paths.iter().map(Vec::as_slice).chain(GIT_STATE.map(str::as_bytes)).collect();
    // In this order a folder comes before what is in it, and the root first.
    let all: BTreeSet<_> =
        changed.iter().flat_map(|&path| ancestors(path).chain([path])).chain([&b""[..]]).collect();
    let copy = |path: &[u8]| {
        let target = layer.join(as_path(path));
        if let Some(bytes) = base.at(path, |node| copy_node(&node, &target, first_id))? {
            return Ok(bytes);
        }
        // Setup's version of a deleted file must go too. A whole folder stays, for what setup put in it.
        let parent = ancestors(path).next_back().unwrap_or_default();
        if changed.contains(path) && base.at(parent, |node| Ok(node.kind))? == Some(Kind::Dir) {
            files::make_whiteout(&target)?;
        }
        Ok(0)
    };
    all.into_iter().map(copy).sum()
}

fn copy_node(node: &Node, target: &Path, first_id: u32) -> io::Result<u64> {
    match node.kind {
        Kind::Dir => fs::create_dir(target)?,
        Kind::Link => symlink(as_path(&node.read()?), target)?,
        _ => io::copy(&mut node.open()?, &mut File::create_new(target)?).map(drop)?,
    }
    Ownership::of(&node.stat).apply(CWD, target.as_os_str().as_encoded_bytes(), first_id)?;
    Ok(node.size())
}
