//! From a manifest to the list of layers to unpack.

use std::fs::File;
use std::io::Read;

use super::formats::{self, Config, Descriptor, Manifest};
use crate::digest::Digest;
use crate::error::{Result, refuse};

const MAX_NESTED_INDEXES: usize = 4;

/// Where content is found by its digest. Nothing that it returns has been checked.
pub(super) trait Source {
    fn manifest(&mut self, digest: Digest) -> Result<Box<dyn Read>>;
    fn blob(&mut self, digest: Digest) -> Result<Box<dyn Read>>;
}

/// One image, with its documents verified and its layers not yet read.
pub(super) struct Plan {
    pub(super) digest: Digest,
    pub(super) config: Config,
    pub(super) layers: Vec<Layer>,
}

pub(super) enum Layer {
    Blob(Descriptor),
    /// A docker archive has no digest for a layer but its diff id.
    File {
        file: File,
        size: u64,
    },
}

impl Layer {
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Blob(Descriptor { size, .. }) | Self::File { size, .. } => *size,
        }
    }
}

impl Plan {
    /// Follows `document`, a manifest or an index, to this host's image.
    pub(super) fn follow(mut document: Vec<u8>, source: &mut dyn Source) -> Result<Self> {
        for _ in 0..=MAX_NESTED_INDEXES {
            match formats::parse(&document, "its manifest")? {
                Manifest { manifests: Some(index), config: None, layers: None } => {
                    let digest = formats::choose(&index)?.digest;
                    document = verified(source.manifest(digest)?, digest, "its manifest")?;
                }
                Manifest { manifests: None, config: Some(config), layers: Some(layers) } => {
                    let config = verified(source.blob(config.digest)?, config.digest, CONFIG)?;
                    return Ok(Self {
                        digest: Digest::of(&document),
                        config: formats::parse(&config, CONFIG)?,
                        layers: layers.into_iter().map(Layer::Blob).collect(),
                    });
                }
                _ => refuse!("its manifest is neither an index nor an image of schema 2"),
            }
        }
        refuse!("it is past the limit of {MAX_NESTED_INDEXES} nested indexes")
    }
}

pub(super) const CONFIG: &str = "its configuration";

/// Reads a document that must have this digest.
pub(super) fn verified(source: impl Read, digest: Digest, what: &str) -> Result<Vec<u8>> {
    let bytes = formats::read(source, what)?;
    digest.verify(Digest::of(&bytes), what)?;
    Ok(bytes)
}
