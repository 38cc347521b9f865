//! Kernel source: a file, and an agent's package.

use std::path::Path;

use crate::error::{Error, Result};
use crate::folder::{Folder, SHARED, read_path};

pub(crate) const MAX_SOURCE_BYTES: usize = 1 << 20;
const DEFAULT_AGENT: &str = include_str!("../default/src/main.ikr");
const MAIN: &str = "main.ikr";
/// Where `eject` puts the default agent.
pub(crate) const EJECTED: &str = "agents/default";
pub(crate) const DEFAULT_FILES: [(&str, &str); 3] = [
    ("src/main.ikr", DEFAULT_AGENT),
    ("test/agent_test.ikr", include_str!("../default/test/agent_test.ikr")),
    ("test/fixtures/fix-typo.json", include_str!("../default/test/fixtures/fix-typo.json")),
];

/// The text of a `.ikr` file, and the name that its errors carry.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    /// A file that the user named.
    pub fn at(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        match read_path(path, MAX_SOURCE_BYTES)? {
            Some(bytes) => Self::decode(name, bytes),
            None => Err(Error::Invalid(format!("cannot read {name}: there is no such file"))),
        }
    }

    /// A file of the repository.
    pub(crate) fn within(root: &Path, folder: &str, name: &str) -> Result<Option<Self>> {
        let Some(folder) = Folder::root(root)?.descend(folder)? else { return Ok(None) };
        let bytes = folder.read(name, MAX_SOURCE_BYTES)?;
        bytes.map(|bytes| Self::decode(folder.name_of(name), bytes)).transpose()
    }

    pub(crate) fn decode(name: String, bytes: Vec<u8>) -> Result<Self> {
        match String::from_utf8(bytes) {
            Ok(text) => Ok(Self { name, text }),
            Err(cause) => {
                Err(Error::Invalid(format!("{name} is not UTF-8 text ({cause}); save it as UTF-8")))
            }
        }
    }
}

/// An agent: source that defines `run-agent` and `chat-turn`.
#[derive(Clone, Debug)]
pub struct Package {
    /// `default`, or the folder as it was given.
    pub name: String,
    pub main: Source,
}

impl Default for Package {
    fn default() -> Self {
        let main = Source { name: format!("default/src/{MAIN}"), text: DEFAULT_AGENT.into() };
        Self { name: "default".into(), main }
    }
}

impl Package {
    /// The folder given to `--agent`.
    pub fn at(folder: &Path) -> Result<Self> {
        let main = Source::at(&folder.join("src").join(MAIN))?;
        Ok(Self { name: folder.display().to_string(), main })
    }

    /// A subagent's: a folder from the workspace's root, one in `agents/`, or `default`.
    pub(crate) fn named(root: &Path, name: &str) -> Result<Self> {
        for folder in [format!("agents/{name}/src"), format!("{name}/src")] {
            if let Some(main) = Source::within(root, &folder, MAIN)? {
                return Ok(Self { name: name.into(), main });
            }
        }
        (name == "default").then(Self::default).ok_or_else(|| {
            Error::Invalid(format!(
                "there is no agent {name:?}: the workspace has neither agents/{name}/src/{MAIN} \
                 nor {name}/src/{MAIN}"
            ))
        })
    }

    /// Copies the default agent and its tests into the workspace, and returns the source's name.
    pub fn eject(root: &Path) -> Result<String> {
        for (path, text) in DEFAULT_FILES {
            let path = format!("{EJECTED}/{path}");
            let (folder, name) = Folder::root(root)?.make_way(&path)?;
            match name {
                MAIN => _ = write_new(&folder, name, text)?,
                _ => _ = folder.write_new(name, text.as_bytes(), SHARED)?,
            }
        }
        Ok(format!("{EJECTED}/src/{MAIN}"))
    }
}

/// Writes a file for a person to edit, and never over one that they may have edited.
pub(crate) fn write_new(folder: &Folder, name: &str, text: &str) -> Result<String> {
    let shown = folder.name_of(name);
    match folder.write_new(name, text.as_bytes(), SHARED)? {
        true => Ok(shown),
        false => Err(Error::Invalid(format!("{shown} exists; move it away to get a new one"))),
    }
}
