//! The Kernel sources that a person edits: a package's, and the workspace's policy and skills.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::folder::{Folder, SHARED};
use crate::rules::{POLICY_TEMPLATE, Script};
use crate::source::{DEFAULT_FILES, EJECTED, MAX_SOURCE_BYTES, Package, Source};

const MAIN: &str = "src/main.ikr";
const WORKSPACE_FILES: [(&str, &str); 2] =
    [(".jern/policy.ikr", POLICY_TEMPLATE), (".jern/skills.ikr", "")];

/// It reaches only the files that [`Self::names`] lists, and follows no link below their folders.
pub struct Editor {
    root: PathBuf,
    package: PathBuf,
}

impl Editor {
    /// Without a package it edits a copy of the default agent, which the first save makes.
    pub fn new(root: &Path, package: Option<&Path>) -> Self {
        Self { root: root.into(), package: package.map_or_else(|| root.join(EJECTED), Into::into) }
    }

    /// The package's folder, once it exists.
    pub fn package(&self) -> Option<&Path> {
        self.package.join(MAIN).exists().then_some(&self.package)
    }

    pub fn is_of_package(name: &str) -> bool {
        !WORKSPACE_FILES.iter().any(|(path, _)| *path == name)
    }

    pub fn names(&self) -> Result<Vec<String>> {
        let mut names = vec![MAIN.to_owned()];
        if self.package().is_none() {
            names.extend(DEFAULT_FILES[1..].iter().map(|(path, _)| (*path).to_owned()));
        } else if let Some(tests) = Folder::open(&self.package)?.child("test")? {
            names.extend(tests.names()?.iter().map(|name| format!("test/{name}")));
        }
        names.retain(|name| name.ends_with(".ikr"));
        names.extend(WORKSPACE_FILES.map(|(path, _)| path.to_owned()));
        Ok(names)
    }

    /// The text, and the version that [`Self::write`] wants back. A file that does not exist yet
    /// has a text to start from.
    pub fn read(&self, name: &str) -> Result<(String, String)> {
        if !self.names()?.iter().any(|known| known == name) {
            return Err(Error::Invalid(format!("{name} is not one of the agent's sources")));
        }
        let stored = match Self::is_of_package(name) && self.package().is_none() {
            true => None,
            false => self.folder_of(name)?.read_below(name, MAX_SOURCE_BYTES)?,
        };
        let first = DEFAULT_FILES.iter().chain(&WORKSPACE_FILES).find(|(path, _)| *path == name);
        let text = match stored {
            Some(bytes) => Source::decode(name.into(), bytes)?.text,
            None => first.map_or("", |(_, text)| text).into(),
        };
        let version = hex::encode(Sha256::digest(&text));
        Ok((text, version))
    }

    /// It refuses malformed source, and a file that has changed since `version` was read.
    pub fn write(&self, name: &str, text: &str, version: &str) -> Result<()> {
        if self.read(name)?.1 != version {
            let advice = "copy your text, and open the file again";
            return Err(Error::Invalid(format!(
                "{name} has changed since you opened it; {advice}"
            )));
        }
        if text.len() > MAX_SOURCE_BYTES {
            let limit = MAX_SOURCE_BYTES >> 10;
            return Err(Error::Invalid(format!("{name} is over the limit of {limit} KiB")));
        }
        agent_kernel::read(name, text)?;
        if name == Script::SOURCE {
            Script::load(&Source { name: name.into(), text: text.into() }, String::new())?;
        }
        if Self::is_of_package(name) && self.package().is_none() {
            Package::eject(&self.root)?;
        }
        let (folder, file) = self.folder_of(name)?.make_way(name)?;
        folder.replace(file, text.as_bytes(), SHARED)
    }

    fn folder_of(&self, name: &str) -> Result<Folder> {
        match self.package.strip_prefix(&self.root).ok().and_then(Path::to_str) {
            _ if !Self::is_of_package(name) => Folder::root(&self.root),
            Some(inside) => Folder::root(&self.root)?
                .descend(inside)?
                .ok_or_else(|| Error::Invalid(format!("{inside} does not exist"))),
            None => Folder::open(&self.package),
        }
    }
}
