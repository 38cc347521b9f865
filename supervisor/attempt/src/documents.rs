//! From the files of a commit and the operator's configuration to a policy.

use std::path::Path;

use git::FileRead;
use policy::{BASELINE_PATH, Inputs, JERN_JSON_PATH, MAX_DOCUMENT_BYTES, Policy};

use crate::Config;
use crate::error::{Result, invalid};

/// The paths to read for [`Documents::new`], in order.
pub const POLICY_FILES: [&str; 2] = [BASELINE_PATH, JERN_JSON_PATH];

/// A repository's layers of policy.
#[derive(Default)]
pub struct Documents {
    pub baseline: Option<Vec<u8>>,
    pub jern_json: Option<Vec<u8>>,
}

impl Documents {
    /// From what a commit holds at [`POLICY_FILES`].
    pub fn new(reads: Vec<FileRead>) -> Result<Self> {
        let mut files = POLICY_FILES.into_iter().zip(reads).map(|(path, read)| match read {
            FileRead::Absent => Ok(None),
            FileRead::Bytes(bytes) => Ok(Some(bytes)),
            FileRead::NotRegular => Err(invalid(format!(
                "{path} is not a regular file; commit the file itself, with no link in its path"
            ))),
            FileRead::TooLarge { size } => {
                Err(invalid(format!("{path} has {size} bytes; the limit is {MAX_DOCUMENT_BYTES}")))
            }
        });
        let mut next = || files.next().transpose().map(Option::flatten);
        Ok(Self { baseline: next()?, jern_json: next()? })
    }

    /// Reads a document outside any commit, without reading far past the limit.
    pub fn read(path: &Path) -> Result<Vec<u8>> {
        use std::io::Read;
        let mut bytes = Vec::new();
        monitor_client::open(path)
            .and_then(|file| file.take(MAX_DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|cause| invalid(format!("cannot read {}: {cause}", path.display())))?;
        Ok(bytes)
    }

    pub fn load(&self, config: &Config) -> Result<Policy> {
        self.load_from(Path::new(BASELINE_PATH), config)
    }

    /// `file` is what an error calls the baseline.
    pub fn load_from(&self, file: &Path, config: &Config) -> Result<Policy> {
        let profile = config.profile.as_deref().filter(|_| self.baseline.is_none());
        let profile = profile.map(Self::read).transpose()?;
        let catalog = config.catalog()?;
        Policy::load(Inputs {
            baseline: self.baseline.as_deref(),
            profile: profile.as_deref(),
            jern_json: self.jern_json.as_deref(),
            catalog: &catalog.declarable().collect::<Vec<_>>(),
            platform_hosts: &config.platform_hosts(),
        })
        .map_err(|error| invalid(error.naming(&file.to_string_lossy())))
    }
}
