//! The small file that stands for a Git LFS object in a commit.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The value of the attribute `filter` for such a file.
pub const FILTER: &[u8] = b"lfs";

const VERSION: &str = "version https://git-lfs.github.com/spec/v1";
/// Git-lfs reads these too.
const EARLY_VERSIONS: [&str; 2] =
    ["version https://hawser.github.com/spec/v1", "version http://git-media.io/v/2"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pointer {
    /// The content's SHA-256, in lowercase hex.
    #[serde(deserialize_with = "oid")]
    pub oid: String,
    pub size: u64,
}

impl Pointer {
    /// A longer file is never a pointer.
    pub const MAX_BYTES: u64 = 1023;

    pub fn of(content: &[u8]) -> Self {
        Self { oid: hex::encode(Sha256::digest(content)), size: content.len() as u64 }
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok().filter(|_| bytes.len() as u64 <= Self::MAX_BYTES)?;
        let [version, oid, size] = text.trim().lines().collect::<Vec<_>>().try_into().ok()?;
        let (oid, size) = (oid.strip_prefix("oid sha256:")?, size.strip_prefix("size ")?);
        let is_known = version == VERSION || EARLY_VERSIONS.contains(&version);
        (is_known && is_oid(oid)).then_some(Self { oid: oid.into(), size: size.parse().ok()? })
    }

    pub fn path_in_git_dir(&self) -> PathBuf {
        object_path(&self.oid)
    }

    /// The object in a folder whose files are named by their SHA-256, if that has it.
    pub fn find_in(&self, store: &Path) -> Option<PathBuf> {
        Some(store.join(&self.oid))
            .filter(|path| path.metadata().is_ok_and(|found| found.len() == self.size))
    }

    pub fn text(&self) -> String {
        format!("{VERSION}\noid sha256:{}\nsize {}\n", self.oid, self.size)
    }
}

/// It becomes a file's name, and a jail may have sent it.
fn oid<'de, D: serde::Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    let oid = Some(String::deserialize(input)?).filter(|text| is_oid(text));
    oid.ok_or_else(|| serde::de::Error::custom("an LFS object's id is not a SHA-256"))
}

pub fn is_oid(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Where git-lfs keeps an object, from the git directory.
pub fn object_path(oid: &str) -> PathBuf {
    ["lfs/objects", &oid[..2], &oid[2..4], oid].iter().collect()
}
