//! The cached layers under an attempt's repository.
//!
//! From the top: the refs in `.git`; what differs from a whole commit, if that is another one; the
//! whole commit; and the submodules.

mod build;
mod delta;
mod git_files;
mod lfs;
mod lock;
mod memory;
mod refs_layer;
mod submodules;

use std::path::PathBuf;

use policy::{Lock, Policy};
use serde::{Deserialize, Serialize};

use self::git_files::GitFiles;
use self::lfs::LargeFile;
use crate::cache::{Lease, RepoEntries};
use crate::error::Context;
use crate::files::digest;
use crate::lfs::Downloader;
use crate::source::{Linked, Links, Route, Submodules};
use crate::view::View;
use crate::{Access, CommitId, EntryKind, Fetcher, Mirror, Result, Watch};
pub(crate) use build::is_attributes;
pub use lock::AGENT_ID;
pub(crate) use lock::Ownership;
pub use memory::{MEMORY_PATH, Planted};

/// Where the sandbox must show [`Checkout::objects`], read-only.
pub const OBJECTS_INSIDE: &str = "/run/runnerd/objects";

/// The folder of a cache entry that is its layer for the repository.
pub(crate) const TREE: &str = "tree";

/// Part of every layer's name. It changes with what the layers hold.
const LAYOUT: &str = "2";

/// What is known of a commit without looking at all of it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Facts {
    commit: CommitId,
    /// How many the whole checkout has.
    files: usize,
    pub(crate) submodules: Vec<Vec<u8>>,
    /// Whether an attribute may make a file an LFS file.
    pub(crate) lfs: bool,
    /// The LFS files that are still pointers.
    pub(crate) lfs_missing: Vec<LargeFile>,
    pub(crate) has_attributes: bool,
    /// Whether an attribute can matter to a file with no carriage return or `$Id` in it.
    pub(crate) filters_or_encodes: bool,
}

/// What to check out.
#[derive(Clone, Copy)]
pub struct CheckoutRequest<'a> {
    pub mirror: &'a Mirror,
    pub access: &'a Access,
    /// A pinned commit.
    pub commit: &'a CommitId,
    /// The pinned commit whose `.gitmodules` and `.lfsconfig` count. No agent may have written it,
    /// or it could have the runner call any public host.
    pub urls_from: &'a CommitId,
    pub policy: &'a Policy,
    pub lock: Lock,
    /// A [list](crate::repo_list) of what submodules and LFS files may come from with credentials.
    pub fetch_allow: &'a [String],
    pub fetcher: &'a dyn Fetcher,
}

/// One commit under one lock. Its layers stay in the cache while it lives.
#[derive(Debug)]
pub struct Checkout {
    pub(crate) mirror: Mirror,
    pub(crate) facts: Facts,
    pub(crate) lock: Lock,
    pub(crate) lock_key: String,
    pub(crate) urls_from: CommitId,
    pub(crate) fetch_allow: Vec<String>,
    /// Digests of what it holds that the commit alone does not decide.
    pub(crate) linked_content: Vec<String>,
    /// Top first.
    pub(crate) leases: Vec<Lease>,
    notices: Vec<String>,
}

/// What the layers of one checkout have in common.
struct Opening<'a> {
    request: CheckoutRequest<'a>,
    /// Without one, nothing is locked.
    policy: Option<&'a Policy>,
    links: Links<'a>,
    entries: RepoEntries<'a>,
    /// Layers with one family can lie on one another.
    family: String,
    watch: &'a Watch,
}

impl Checkout {
    /// Finds or builds the layers. For a local repository, finding them runs no git.
    pub fn open(request: CheckoutRequest<'_>, watch: &Watch) -> Result<Self> {
        let CheckoutRequest { mirror, commit, urls_from, lock, fetch_allow, fetcher, .. } = request;
        // Layers are never flushed, so after a power cut they cannot be trusted.
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .context("read the boot id")?;
        let policy = Some(request.policy).filter(|_| lock == Lock::Files);
        let lock_key = policy.map_or(lock.to_string(), Policy::lock_key);
        let entries = RepoEntries { mirror, kind: EntryKind::Checkout };
        let family = entries.name(&[LAYOUT, &boot, &lock_key, &digest(fetch_allow)]);
        let links = Links { allowed: fetch_allow, fetcher };
        let opening = Opening { request, policy, links, entries, family, watch };

        let own =
            Linked { origin: mirror.origin().clone(), route: Route::Named(request.access.clone()) };
        let downloader = Downloader::new(mirror, &own, urls_from, links);
        let (facts, mut leases) = loop {
            let (facts, leases) = opening.commit_layers(&downloader)?;
            if !lfs::has_arrived(&downloader, &facts.lfs_missing, watch)? {
                break (facts, leases);
            }
        };
        let mut notices = Vec::from_iter(lfs::notice(&downloader, b"", &facts.lfs_missing));
        let mut linked_content = Vec::new();
        if facts.lfs {
            linked_content.push(downloader.store.revision());
        }
        let submodules = match facts.submodules.is_empty() {
            true => Submodules::default(),
            false => Submodules::find(mirror, [commit, urls_from], links, watch)?,
        };
        leases.insert(0, opening.refs_layer(&leases[0], &facts, &submodules, &mut notices)?);
        if let Some((lease, content)) = opening.submodule_layer(&submodules, &mut notices)? {
            leases.push(lease);
            linked_content.push(content);
        }
        // What setup copied from a listed source is not for an attempt that does not list it.
        if !linked_content.is_empty() {
            linked_content.push(digest(fetch_allow));
        }
        Ok(Self {
            mirror: mirror.clone(),
            facts,
            lock,
            lock_key,
            urls_from: urls_from.clone(),
            fetch_allow: fetch_allow.into(),
            linked_content,
            leases,
            notices,
        })
    }

    pub fn commit(&self) -> &CommitId {
        &self.facts.commit
    }

    /// The overlay's lower layers, top first, each to be idmapped.
    pub fn layers(&self) -> Vec<PathBuf> {
        self.leases.iter().map(|lease| lease.path.join(TREE)).collect()
    }

    /// The mirror's objects, which anyone can read, to be shown at [`OBJECTS_INSIDE`].
    pub fn objects(&self) -> PathBuf {
        self.mirror.repo.objects()
    }

    /// Sentences for the receipt on what the checkout lacks, and why.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    pub(crate) fn view(&self) -> Result<View> {
        View::of_layers(&self.layers()).context("open the checkout")
    }
}

impl Opening<'_> {
    /// The layer of the whole commit, or one of its difference above another commit's.
    fn commit_layers(&self, lfs: &Downloader) -> Result<(Facts, Vec<Lease>)> {
        let (CheckoutRequest { mirror, commit, .. }, entries, watch) =
            (self.request, &self.entries, self.watch);
        let family = entries.name(&[&self.family, &lfs.store.revision()]);
        let name_over = |base: Option<&Lease>| {
            entries.name(&[&family, commit.as_str(), base.map_or("", |base| &base.name)])
        };
        let mut building = None;
        let base = loop {
            if let Some((full, facts)) = entries.lease(&name_over(None))? {
                return Ok((facts, vec![full]));
            }
            let base = entries.lease_marked::<Facts>(&family)?;
            let delta = base
                .as_ref()
                .map(|(base, _)| entries.lease(&name_over(Some(base))))
                .transpose()?
                .flatten();
            match (delta, base) {
                (Some((delta, facts)), Some((base, _))) => return Ok((facts, vec![delta, base])),
                (_, base) if building.is_some() => break base,
                // Whoever holds the lock may be building the same, so look again once it is ours.
                _ => building = Some(entries.lock(watch)?),
            }
        };

        watch.report(&format!("Checking out {commit}"));
        let scratch = mirror.cache.scratch()?;
        let entry = scratch.path().join("entry");
        let (tree, index) = (entry.join(TREE), scratch.path().join("index"));
        std::fs::create_dir_all(&tree).context("make a folder for the checkout")?;
        let (policy, git_files) = (self.policy, GitFiles::on_branch(commit));
        let builder = build::Builder {
            mirror,
            commit,
            policy,
            root: b"",
            git_files,
            lfs,
            tree,
            index,
            watch,
        };
        if let Some((base, base_facts)) = base
            && let Some((facts, bytes)) = builder.delta(&base.path.join(TREE), &base_facts)?
        {
            let delta = entries.insert(&name_over(Some(&base)), &entry, bytes, &facts)?;
            return Ok((facts, vec![delta, base]));
        }
        let (facts, bytes) = builder.full()?;
        let full = entries.insert(&name_over(None), &entry, bytes, &facts)?;
        entries.mark(&family, &full)?;
        Ok((facts, vec![full]))
    }
}
