//! The edits that `undo` can take back, latest last.
//!
//! They are kept in the git directory, one JSON file each. Outside a repository they last as long
//! as the process.

use std::io;

use policy::RepoPath;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Context, Result, fail};
use crate::files::{Root, join};
use crate::git::Git;

const VERSION: u32 = 1;
const MAX_RECORDS: usize = 200;
/// For all records. The latest is kept whatever its size.
const MAX_BYTES: u64 = 64 << 20;
/// Two files of the largest size, with every byte escaped.
const RECORD_BYTES: u64 = 100 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) path: RepoPath,
    pub(super) before: Option<String>,
    pub(super) after: String,
    /// How many folders the edit made.
    pub(super) new_folders: usize,
    pub(super) commit: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    edit: T,
}

#[derive(Default)]
pub(super) struct Journal {
    /// These are later than any on disk.
    in_memory: Vec<Record>,
}

/// Where a record is, so that it can be removed.
pub(super) enum Place {
    Memory,
    File(Root, Vec<u8>),
}

impl Journal {
    /// If the record cannot be saved, it is still kept in memory.
    pub(super) fn push(&mut self, record: Record, git: &Git) -> Result<()> {
        self.in_memory.push(record);
        let mut bytes = 0;
        let fits = |record: &&Record| {
            bytes += (record.after.len() + record.before.as_ref().map_or(0, String::len)) as u64;
            bytes <= MAX_BYTES
        };
        let kept = self.in_memory.iter().rev().take(MAX_RECORDS).take_while(fits).count();
        self.in_memory.drain(..self.in_memory.len() - kept);
        if let Some(folder) = Folder::of(git)? {
            while let Some(record) = self.in_memory.first() {
                folder.save(record).cannot("save the edit for a later undo")?;
                self.in_memory.remove(0);
            }
        }
        Ok(())
    }

    pub(super) fn last(&self, git: &Git) -> Result<Option<(Record, Place)>> {
        if let Some(record) = self.in_memory.last() {
            return Ok(Some((record.clone(), Place::Memory)));
        }
        let Some(folder) = Folder::of(git)? else { return Ok(None) };
        let Some((_, path)) = folder.records().cannot("list the agent's edits")?.pop() else {
            return Ok(None);
        };
        let shown = folder.root.path().join(crate::git::as_path(&path));
        let action = format_args!("read {} (delete it to reach the edit before)", shown.display());
        let bytes = folder.root.read_file(&path, RECORD_BYTES).cannot(action)?;
        let Versioned { version, edit: serde::de::IgnoredAny } =
            serde_json::from_slice(&bytes).cannot(action)?;
        if version != VERSION {
            fail!("{} has version {version}; use the runnerd that wrote it", shown.display());
        }
        let Versioned { edit, .. } = serde_json::from_slice(&bytes).cannot(action)?;
        Ok(Some((edit, Place::File(folder.root, path))))
    }

    pub(super) fn remove(&mut self, place: Place) -> Result<()> {
        match place {
            Place::Memory => drop(self.in_memory.pop()),
            Place::File(root, path) => {
                root.remove(&path).cannot("forget the edit that was undone")?
            }
        }
        Ok(())
    }
}

struct Folder {
    /// The git directory. Programs can write there, so no link in it is followed.
    root: Root,
    path: Vec<u8>,
}

impl Folder {
    /// Each workspace within a repository has its own.
    fn of(git: &Git) -> Result<Option<Self>> {
        let Ok(repository) = git.repository() else { return Ok(None) };
        let path =
            format!("runnerd-undo/{}", hex::encode(&Sha256::digest(&repository.prefix)[..8]));
        Ok(Some(Self {
            root: Root::open(&repository.git_dir).cannot("open the git directory")?,
            path: path.into(),
        }))
    }

    /// Numbers and paths, oldest first.
    fn records(&self) -> io::Result<Vec<(u64, Vec<u8>)>> {
        let names =
            if self.root.has(&self.path) { self.root.list(&self.path)? } else { Vec::new() };
        let numbered = names.into_iter().filter_map(|(name, _)| {
            let number = str::from_utf8(&name).ok()?.strip_suffix(".json")?.parse().ok()?;
            Some((number, join(&self.path, &name)))
        });
        Ok(numbered.collect())
    }

    fn save(&self, record: &Record) -> io::Result<()> {
        let (earlier, json) =
            (self.records()?, serde_json::to_vec(&Versioned { version: VERSION, edit: record })?);
        let number = earlier.last().map_or(1, |(number, _)| number.saturating_add(1));
        self.root.put(&join(&self.path, format!("{number:010}.json").as_bytes()), &json, false)?;
        let mut bytes = json.len() as u64;
        for (count, (_, path)) in (2..).zip(earlier.iter().rev()) {
            bytes += self.root.stat(path)?.map_or(0, |metadata| metadata.len());
            if count > MAX_RECORDS || bytes > MAX_BYTES {
                self.root.remove(path)?;
            }
        }
        Ok(())
    }
}
