//! The store of unpacked images.
//!
//! ```text
//! lock              shared to read names, exclusive to change anything below
//! names/NAME        a link to its tree
//! host/KEY          a link to the tree with a copy of the host's /etc
//! trees/TREE/       image.json, rootfs/, and a lock that each user holds shared
//! pulls/XX/lock     held during a pull on first use, by the start of the reference's digest
//! scratch/RANDOM/   an image on its way in or out, locked by its owner
//! ```
//!
//! The store's lock is held only for renames, never while files are unpacked or deleted.

mod host_etc;
mod lock;
mod name;
mod scratch;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub use self::host_etc::HostEtc;
use jail::Launcher;

use self::lock::Lock;
pub(crate) use self::name::Name;
use self::scratch::Scratch;
use self::tree::Tree;
pub use self::tree::{SHARED_FOLDERS, is_entry};
use crate::digest::Digest;
use crate::error::{At, Error, Result};
use crate::image::{Image, children};
use crate::unpack::Limits;

const NAMES: &str = "names";
const HOST: &str = "host";
const PULLS: &str = "pulls";
const TREES: &str = "trees";
const SCRATCH: &str = "scratch";

/// Images by name, under one folder that any number of threads and processes may share.
#[derive(Clone)]
pub struct Store {
    folder: PathBuf,
    pub(crate) limits: Limits,
    /// Without them, no image can be added.
    pub(crate) jails: Option<Arc<dyn Launcher + Send + Sync>>,
}

/// A name in the store. Names with the same digest share their files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored {
    pub name: String,
    pub digest: String,
    /// Disk space of the unpacked files.
    pub bytes: u64,
    /// When it was last opened or added.
    pub last_used: SystemTime,
}

impl Store {
    /// The store in `folder`, which is made, for root alone, if it is missing.
    pub fn new(folder: &Path) -> Result<Self> {
        for part in [NAMES, HOST, TREES, SCRATCH] {
            let path = folder.join(part);
            DirBuilder::new().recursive(true).mode(0o700).create(&path).at("make", &path)?;
        }
        Ok(Self {
            folder: folder.canonicalize().at("resolve", folder)?,
            limits: Limits::default(),
            jails: None,
        })
    }

    /// The same store, able to add images, which it unpacks in these jails.
    pub fn with_jails(self, jails: impl Launcher + Send + Sync + 'static) -> Self {
        Self { jails: Some(Arc::new(jails)), ..self }
    }

    /// The same store, with other limits on what is added through this value.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The image of that name. Keep the value for as long as a sandbox uses the files.
    pub fn open(&self, name: &str) -> Result<Image> {
        let name = Name::parse(name)?;
        let tree = {
            let _store = Lock::shared(&self.folder)?;
            Tree::lease(self.tree_of(&name)?)?
        };
        let record = tree.record()?;
        tree.mark_used()?;
        Ok(Image {
            name: name.text(),
            digest: Some(record.digest.to_string()),
            overlay_base: record.has_modes().then(|| tree.rootfs()),
            env: record.env,
            runtime: record.runtime,
            last_owner: record.last_owner,
            entries: tree::entries(&tree.rootfs())?,
            lease: Some((tree.rootfs(), Arc::new(tree))),
        })
    }

    /// Every image, by name.
    pub fn list(&self) -> Result<Vec<Stored>> {
        let _store = Lock::shared(&self.folder)?;
        self.names()?.iter().map(|name| self.describe(name)).collect()
    }

    /// Removes a name, and with the last name the files. An image in use is [`Error::InUse`].
    pub fn remove(&self, name: &str) -> Result<()> {
        let name = Name::parse(name)?;
        {
            let _store = Lock::exclusive(&self.folder)?;
            if Lock::if_idle(&self.tree_of(&name)?)?.is_none() {
                return Err(Error::InUse(name.text()));
            }
            let link = self.link(&name);
            fs::remove_file(&link).at("remove", &link)?;
        }
        self.sweep()
    }

    /// Deletes what a crash left, and images that have neither a name nor a user.
    pub fn sweep(&self) -> Result<()> {
        self.garbage()?.into_iter().try_for_each(Scratch::delete)?;
        // A second look takes the emptied shells.
        self.garbage().map(drop)
    }

    /// Runs `work` with a folder that is gone afterwards, whatever the result.
    pub(crate) fn with_scratch<T>(&self, work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let scratch = {
            let _store = Lock::exclusive(&self.folder)?;
            Scratch::new(&self.folder.join(SCRATCH))?
        };
        let path = scratch.path();
        let result = fs::create_dir(&path).at("make", &path).and_then(|()| work(&path));
        drop(scratch);
        // The result stands either way, and the next sweep reports what this one could not do.
        let _ = self.sweep();
        result
    }

    /// The right to pull `name`, unless another thread or process has it.
    pub(crate) fn lock_pull(&self, name: &Name) -> Result<Option<Lock>> {
        // Repositories choose the names, so the locks are a fixed number.
        let folder = self.folder.join(PULLS).join(&Digest::of(name.text().as_bytes()).hex()[..2]);
        fs::create_dir_all(&folder).at("make", &folder)?;
        Lock::if_idle(&folder)
    }

    /// Points `name` at the image `digest`. `fill` makes its files, unless the store has them.
    pub(crate) fn insert(
        &self,
        name: &Name,
        digest: Digest,
        settings: (BTreeMap<String, String>, tree::Runtime),
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Stored> {
        let (trees, tree) = (self.folder.join(TREES), tree::folder_name(digest));
        let place = trees.join(&tree);
        self.with_scratch(|scratch| {
            let (new_tree, new_link) = (scratch.join("tree"), scratch.join("link"));
            let mut store = Lock::exclusive(&self.folder)?;
            if !place.exists() {
                drop(store);
                tree::build(&new_tree, digest, settings, fill)?;
                store = Lock::exclusive(&self.folder)?;
            }
            // Another process may have added the same image meanwhile.
            if !place.exists() {
                fs::rename(&new_tree, &place).at("make", &place)?;
            }
            Tree::lease(place)?.mark_used()?;
            // Names with one digest share their files, so those of an older format move along.
            let is_older = |other: &&Name| {
                self.tree_of(other).is_ok_and(|tree| tree == trees.join(digest.hex()))
            };
            for name in self.names()?.iter().filter(is_older).chain([name]) {
                symlink(Path::new("..").join(TREES).join(&tree), &new_link)
                    .at("make", &new_link)?;
                fs::rename(&new_link, self.link(name)).at("make", &self.link(name))?;
            }
            let stored = self.describe(name);
            drop(store);
            stored
        })
    }

    fn garbage(&self) -> Result<Vec<Scratch>> {
        let _store = Lock::exclusive(&self.folder)?;
        let (scratch, trees) = (self.folder.join(SCRATCH), self.folder.join(TREES));
        let mut garbage = Vec::new();
        for shell in children(&scratch)? {
            garbage.extend(Scratch::adopt(scratch.join(shell))?);
        }
        let names = self.names()?;
        let named = names.iter().map(|name| self.tree_of(name));
        let mut named = named.collect::<Result<BTreeSet<_>>>()?;
        named.extend(self.host_links()?.iter().flat_map(|link| self.target_of(link)));
        for tree in children(&trees)?.iter().map(|tree| trees.join(tree)) {
            if !named.contains(&tree) && Lock::if_idle(&tree)?.is_some() {
                let bin = Scratch::new(&scratch)?;
                fs::rename(&tree, bin.path()).at("discard", &tree)?;
                garbage.push(bin);
            }
        }
        Ok(garbage)
    }

    fn describe(&self, name: &Name) -> Result<Stored> {
        let tree = Tree::lease(self.tree_of(name)?)?;
        let record = tree.record()?;
        Ok(Stored {
            name: name.text(),
            digest: record.digest.to_string(),
            bytes: record.bytes,
            last_used: tree.last_used()?,
        })
    }

    fn names(&self) -> Result<Vec<Name>> {
        let files = children(&self.folder.join(NAMES))?;
        files.iter().map(|file| Name::from_file(&file.to_string_lossy())).collect()
    }

    fn link(&self, name: &Name) -> PathBuf {
        self.folder.join(NAMES).join(name.file())
    }

    fn tree_of(&self, name: &Name) -> Result<PathBuf> {
        let link = self.link(name);
        match self.target_of(&link) {
            Err(e) if e.kind() == ErrorKind::NotFound => Err(Error::NoSuchImage(name.text())),
            tree => tree.at("read the link", &link),
        }
    }

    fn target_of(&self, link: &Path) -> std::io::Result<PathBuf> {
        Ok(self.folder.join(TREES).join(fs::read_link(link)?.file_name().unwrap_or_default()))
    }
}
