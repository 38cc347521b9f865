//! The cached, locked layers under an attempt's `/repo`.

mod build;
mod delta;
mod lock;
mod memory;

use std::path::PathBuf;

use policy::{Lock, Policy, RepoPath};
use serde::{Deserialize, Serialize};

use crate::cache::{Lease, Shelf};
use crate::error::Context;
use crate::view::View;
use crate::{CommitId, EntryKind, Mirror, Result, Watch};
pub use lock::AGENT_ID;
pub(crate) use lock::Ownership;
pub use memory::{MEMORY_PATH, Planted};

/// Where the sandbox must show [`Checkout::objects`], read-only.
pub const OBJECTS_INSIDE: &str = "/run/runnerd/objects";

/// The folder of a cache entry that is its layer for `/repo`.
pub(crate) const TREE: &str = "tree";

/// What is known of a commit without looking at all of it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Facts {
    commit: CommitId,
    /// How many the whole checkout has.
    files: usize,
    pub(crate) submodules: Vec<Vec<u8>>,
    lfs: bool,
    pub(crate) has_attributes: bool,
    /// Whether an attribute can matter to a file with no carriage return or `$Id` in it.
    pub(crate) filters_or_encodes: bool,
}

/// One commit under one lock. Its layers stay in the cache while it lives.
#[derive(Debug)]
pub struct Checkout {
    pub(crate) mirror: Mirror,
    pub(crate) facts: Facts,
    pub(crate) lock: Lock,
    pub(crate) lock_key: String,
    /// Top first.
    pub(crate) leases: Vec<Lease>,
}

impl Checkout {
    /// Finds or builds the layers of a pinned commit. Finding them runs no git.
    pub fn open(
        mirror: &Mirror,
        commit: &CommitId,
        policy: &Policy,
        lock: Lock,
        watch: &Watch,
    ) -> Result<Self> {
        // Layers are never flushed, so after a power cut they cannot be trusted.
        let boot =
            std::fs::read_to_string("/proc/sys/kernel/random/boot_id").to("read the boot id")?;
        let shelf = Shelf { mirror, kind: EntryKind::Checkout };
        let policy = Some(policy).filter(|_| lock == Lock::Files);
        let lock_key = policy.map_or(lock.to_string(), Policy::lock_key);
        let family = shelf.name(&[&boot, &lock_key]);
        let name_over = |base: Option<&Lease>| {
            shelf.name(&[&family, commit.as_str(), base.map_or("", |base| &base.name)])
        };
        let found = |facts, leases| {
            Ok(Self { mirror: mirror.clone(), facts, lock, lock_key: lock_key.clone(), leases })
        };

        let mut building = None;
        let base = loop {
            if let Some((full, facts)) = shelf.lease(&name_over(None))? {
                return found(facts, vec![full]);
            }
            let base = shelf.lease_marked::<Facts>(&family)?;
            let delta = base
                .as_ref()
                .map(|(base, _)| shelf.lease(&name_over(Some(base))))
                .transpose()?
                .flatten();
            match (delta, base) {
                (Some((delta, facts)), Some((base, _))) => return found(facts, vec![delta, base]),
                (_, base) if building.is_some() => break base,
                // Whoever holds the lock may be building the same, so look again once it is ours.
                _ => building = Some(shelf.lock(watch)?),
            }
        };

        watch.report(&format!("Checking out {commit}"));
        let scratch = mirror.cache.scratch()?;
        let entry = scratch.path().join("entry");
        let (tree, index) = (entry.join(TREE), scratch.path().join("index"));
        std::fs::create_dir_all(&tree).to("make a folder for the checkout")?;
        let builder = build::Builder { mirror, commit, policy, tree, index, watch };
        if let Some((base, base_facts)) = base
            && let Some((facts, bytes)) = builder.delta(&base.path.join(TREE), &base_facts)?
        {
            let delta = shelf.insert(&name_over(Some(&base)), &entry, bytes, &facts)?;
            return found(facts, vec![delta, base]);
        }
        let (facts, bytes) = builder.full()?;
        let full = shelf.insert(&name_over(None), &entry, bytes, &facts)?;
        shelf.mark(&family, &full)?;
        found(facts, vec![full])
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

    /// Sentences for the receipt on what the checkout lacks.
    pub fn notes(&self) -> Vec<String> {
        let submodules = &self.facts.submodules;
        let mut named: Vec<_> =
            submodules.iter().take(5).map(|path| RepoPath::new(path.clone()).to_string()).collect();
        if submodules.len() > named.len() {
            named.push(format!("and {} more", submodules.len() - named.len()));
        }
        let empty = (!named.is_empty())
            .then(|| format!("Submodules were left empty: {}.", named.join(", ")));
        empty
            .into_iter()
            .chain(self.facts.lfs.then(|| "Git LFS files were left as pointers.".into()))
            .collect()
    }

    pub(crate) fn view(&self) -> Result<View> {
        View::of_layers(&self.layers()).to("open the checkout")
    }
}
