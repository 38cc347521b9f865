//! The JSON documents of an image, in their OCI and Docker forms.
//!
//! oci-spec 0.10 would replace these 40 lines of types and add 17 crates to the executable. It
//! refuses documents that lack `schemaVersion`, `mediaType` or `rootfs.type`, none of which is needed
//! here, and leaves diff ids unchecked. The limit on size and the choice of platform would stay ours.

use std::collections::BTreeMap;
use std::io::Read;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::digest::Digest;
use crate::error::{Error, Result, failed, refuse};
use crate::image::DEFAULT_PATH;

const MAX_DOCUMENT_BYTES: u64 = 4 << 20;

/// The variants that every processor of its architecture runs.
const BASE_VARIANTS: &[&str] = &["", "v1", "v8"];

/// These mark an entry of an index that is about an image: an attestation or a signature. BuildKit
/// writes the first. `docker save` writes the second, on an entry that has no platform.
const REFERRER_ANNOTATIONS: [&str; 2] =
    ["vnd.docker.reference.type", "io.containerd.manifest.subject"];

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Descriptor {
    pub(super) digest: Digest,
    pub(super) size: u64,
    platform: Option<Platform>,
    annotations: Option<BTreeMap<String, IgnoredAny>>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

/// An index has `manifests`; an image's manifest has the other two.
#[derive(Deserialize)]
pub(super) struct Manifest {
    pub(super) manifests: Option<Vec<Descriptor>>,
    pub(super) config: Option<Descriptor>,
    pub(super) layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
pub(super) struct Config {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Runtime>,
    pub(super) rootfs: RootFs,
}

#[derive(Deserialize)]
struct Runtime {
    #[serde(rename = "Env")]
    env: Option<Vec<String>>,
    #[serde(flatten)]
    rest: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize)]
pub(super) struct RootFs {
    /// The digest of each layer's tar stream, uncompressed.
    pub(super) diff_ids: Vec<Digest>,
}

impl Descriptor {
    fn runs_here(&self) -> bool {
        let mut annotations = self.annotations.iter().flat_map(BTreeMap::keys);
        self.platform.as_ref().is_none_or(Platform::is_native)
            && !annotations.any(|key| REFERRER_ANNOTATIONS.contains(&key.as_str()))
    }
}

impl Platform {
    fn is_native(&self) -> bool {
        self.os == "linux" && self.architecture == architecture()
    }

    fn name(&self) -> String {
        format!("{}/{}", self.os, self.architecture)
    }
}

impl Config {
    pub(super) fn check_platform(&self) -> Result<()> {
        if !self.platform.is_native() {
            refuse!(
                "it is for {:?}, and this host is linux/{}",
                self.platform.name(),
                architecture()
            );
        }
        Ok(())
    }

    /// All that says how to run it, but for its variables.
    pub(super) fn runtime(&self) -> serde_json::Map<String, serde_json::Value> {
        self.config.as_ref().map(|runtime| runtime.rest.clone()).unwrap_or_default()
    }

    /// The image's variables, with a `PATH` if it sets none.
    pub(super) fn env(&self) -> Result<BTreeMap<String, String>> {
        let mut env = BTreeMap::from([("PATH".into(), DEFAULT_PATH.into())]);
        for setting in self.config.iter().flat_map(|runtime| &runtime.env).flatten() {
            match setting.split_once('=') {
                Some((name, value)) if !name.is_empty() && !setting.contains('\0') => {
                    env.insert(name.into(), value.into());
                }
                _ => refuse!("its Env has {setting:?}, which is not NAME=VALUE"),
            }
        }
        Ok(env)
    }
}

/// The entry of an index that this host should run.
pub(super) fn choose(index: &[Descriptor]) -> Result<&Descriptor> {
    let runs = |entry: &&Descriptor| entry.runs_here();
    let rank = |entry: &Descriptor| match &entry.platform {
        Some(platform) if BASE_VARIANTS.contains(&platform.variant.as_deref().unwrap_or("")) => 0,
        Some(_) => 1,
        None => 2,
    };
    let Some(best) = index.iter().filter(runs).min_by_key(|entry| rank(entry)) else {
        let offered: Vec<_> = index.iter().flat_map(|e| &e.platform).map(Platform::name).collect();
        refuse!("it has no image for linux/{}, only {offered:?}", architecture());
    };
    let rival = |entry: &Descriptor| rank(entry) == rank(best) && entry.digest != best.digest;
    if index.iter().filter(runs).any(rival) {
        return Err(several_images());
    }
    Ok(best)
}

pub(super) fn several_images() -> Error {
    Error::Invalid("it holds several images; save or name one alone".into())
}

/// Reads a whole document. `what` names it in errors.
pub(super) fn read(source: impl Read, what: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source
        .take(MAX_DOCUMENT_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(failed(format!("read {what}")))?;
    if bytes.len() as u64 > MAX_DOCUMENT_BYTES {
        refuse!("{what} is past the limit of {MAX_DOCUMENT_BYTES} bytes");
    }
    Ok(bytes)
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|e| Error::Invalid(format!("{what} is not valid: {e}")))
}

/// This host's architecture, by the name that images use.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
