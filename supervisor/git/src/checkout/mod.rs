//! The cached layers under an attempt's repository.
//!
//! From the top: the refs in `.git`; the differences that lead from a whole commit to this one;
//! the whole commit; and the submodules.

mod build;
mod git_files;
mod lfs;
mod memory;
mod refs_layer;
mod submodules;

use std::cell::Cell;
use std::path::PathBuf;

use jail::Launcher;
use jail::checkout::Facts;
use policy::{EditRules, Lock, Policy};

use self::build::Part;
use crate::entries::{Lease, RepoEntries};
use crate::lfs::Downloader;
use crate::source::{Linked, Links, Listing, Route, Submodules};
use crate::{Access, CommitId, EntryKind, Fetcher, Mirror, Result, Watch};
use jail::error::Context;
use jail::files::digest;
use jail::view::View;
pub use memory::Planted;

/// Where the sandbox must show [`Checkout::objects`], read-only.
pub const OBJECTS_INSIDE: &str = "/run/runnerd/objects";

/// The folder of a cache entry that is its layer for the repository.
pub(crate) const TREE: &str = "tree";

/// Part of every layer's name. It changes with what the layers hold.
const LAYOUT: &str = "3";

/// Of differences and the whole commit. Each is one more place in which to look a name up.
const MAX_COMMIT_LAYERS: usize = 16;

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
    pub jails: &'a dyn Launcher,
    /// What its files may take on disk, with those of its submodules and LFS files.
    pub max_bytes: u64,
    /// What they must leave free there.
    pub reserve: u64,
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
    pub(crate) linked_content: Vec<String>,
    /// Top first.
    pub(crate) leases: Vec<Lease>,
    notices: Vec<String>,
}

/// What the layers of one checkout have in common.
struct Opening<'a> {
    request: CheckoutRequest<'a>,
    /// Without them, nothing is locked.
    rules: Option<EditRules>,
    links: Links<'a>,
    entries: RepoEntries<'a>,
    /// Layers with one family can lie on one another.
    family: String,
    /// The origin's refs and their fingerprint, if they were read while a layer was built.
    listed: Cell<Option<(String, Option<Listing>)>>,
    watch: &'a Watch,
}

impl Checkout {
    /// Finds or builds the layers. For a local repository, finding them runs no git.
    pub fn open(request: CheckoutRequest<'_>, watch: &Watch) -> Result<Self> {
        let CheckoutRequest { mirror, commit, urls_from, lock, fetch_allow, fetcher, .. } = request;
        // Layers are never flushed, so after a power cut they cannot be trusted.
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .context("read the boot id")?;
        let rules = (lock == Lock::Files).then(|| request.policy.edit_rules());
        let lock_key = rules.as_ref().map_or(lock.to_string(), EditRules::key);
        let entries = RepoEntries { mirror, kind: EntryKind::Checkout };
        let limit = request.max_bytes.to_string();
        let family = entries.name(&[LAYOUT, &boot, &lock_key, &digest(fetch_allow), &limit]);
        let links = Links { allowed: fetch_allow, fetcher };
        let opening =
            Opening { request, rules, links, entries, family, listed: None.into(), watch };

        let own = Linked {
            origin: mirror.origin().clone(),
            route: Route::Named(request.access.clone().into()),
        };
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
            false => {
                Submodules::find(mirror, [commit, urls_from], &facts.submodules, links, watch)?
            }
        };
        leases.insert(0, opening.refs_layer(&leases[0], &facts, &submodules, &mut notices)?);
        if let Some((lease, content)) =
            opening.submodule_layer(&submodules, facts.size, &mut notices)?
        {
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
        trees(&self.leases)
    }

    /// The mirror's objects, which anyone can read, to be shown at [`OBJECTS_INSIDE`].
    pub fn objects(&self) -> PathBuf {
        self.mirror.repo.objects()
    }

    /// Digests of what it holds that the commit alone does not decide.
    pub fn linked_content(&self) -> &[String] {
        &self.linked_content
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
    /// The layer of the whole commit, or one of its difference above another commit's layers.
    fn commit_layers(&self, lfs: &Downloader) -> Result<(Facts, Vec<Lease>)> {
        let (CheckoutRequest { mirror, commit, .. }, entries, watch) =
            (self.request, &self.entries, self.watch);
        let family = entries.name(&[&self.family, &lfs.store.revision()]);
        let name_over = |base: &[Lease]| {
            entries.name(&[&family, commit.as_str(), base.first().map_or("", |base| &base.name)])
        };
        let mut building = None;
        let (base, base_facts) = loop {
            let (mut base, facts) = entries.lease_marked::<Facts>(&family)?.unzip();
            let base = base.get_or_insert_default();
            // It may have been built before the upper ones were.
            for lower in 0..=base.len() {
                if let Some((top, facts)) = entries.lease(&name_over(&base[lower..]))? {
                    return Ok((facts, [top].into_iter().chain(base.drain(lower..)).collect()));
                }
            }
            if building.is_some() {
                break (std::mem::take(base), facts);
            }
            // Whoever holds the lock may be building the same, so look again once it is ours.
            building = Some(entries.lock(watch)?);
        };

        watch.report(&format!("Checking out {commit}"));
        let scratch = mirror.cache.scratch()?;
        let entry = scratch.path().join("entry");
        let base_facts = base_facts.filter(|_| base.len() < MAX_COMMIT_LAYERS);
        let part = Part {
            mirror,
            commit,
            root: b"",
            git_files: git_files::on_branch(commit),
            lfs,
            base: base_facts.map(|facts| (trees(&base), facts)),
            taken: 0,
        };
        // A new commit needs a new layer of refs too. Whatever fails here is tried again for that.
        let access = self.request.access;
        let list = move || {
            let (state, listing) = mirror.refs_fingerprint(access, watch).ok()?;
            Some((state, listing.or_else(|| mirror.list_refs(access, watch).ok())))
        };
        let built = std::thread::scope(|scope| {
            let listing = std::thread::Builder::new().spawn_scoped(scope, list);
            let built = self.build(part, &entry.join(TREE));
            self.listed.set(listing.ok().and_then(|thread| thread.join().ok()?));
            built
        })?;
        let mut leases = if built.is_delta { base } else { Vec::new() };
        leases.insert(0, entries.insert(&name_over(&leases), &entry, built.bytes, &built.facts)?);
        if built.is_base {
            entries.mark(&family, &leases)?;
        }
        Ok((built.facts, leases))
    }
}

fn trees(leases: &[Lease]) -> Vec<PathBuf> {
    leases.iter().map(|lease| lease.path.join(TREE)).collect()
}
