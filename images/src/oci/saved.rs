//! An image saved as files: an OCI layout, or what `docker save` writes.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::formats;
use super::jailed::JailedUnpacker;
use super::plan::{CONFIG, Layer, Plan, Source};
use super::stream::{Report, Step, Watched};
use crate::digest::Digest;
use crate::error::{At, Result, refuse};
use crate::store::Store;

const OCI_INDEX: &str = "index.json";
const DOCKER_MANIFEST: &str = "manifest.json";

/// The folder of a saved image. Its files may be links, but none leads out of it.
pub(super) struct Saved(PathBuf);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerImage {
    config: PathBuf,
    layers: Vec<PathBuf>,
}

impl Saved {
    /// Opens a folder, or extracts an archive into `scratch`.
    pub(super) fn open(path: &Path, scratch: &Path, store: &Store, report: Report) -> Result<Self> {
        let archive = match monitor_client::open(path) {
            Err(error) if error.kind() == ErrorKind::IsADirectory => return Ok(Self(path.into())),
            archive => archive.at("open", path)?,
        };
        let found = archive.metadata().at("inspect", path)?;
        let archive = Watched::new(archive, Step::ReadArchive, found.len(), report);
        JailedUnpacker::start(store, scratch)?.apply(archive, None)?;
        Ok(Self(scratch.into()))
    }

    pub(super) fn plan(&mut self) -> Result<Plan> {
        let has = |name: &str| monitor_client::open_beneath(&self.0, Path::new(name)).is_ok();
        if has(OCI_INDEX) {
            Plan::follow(self.document(Path::new(OCI_INDEX))?, self)
        } else if has(DOCKER_MANIFEST) {
            self.docker_plan()
        } else {
            refuse!(
                "it has neither {OCI_INDEX} nor {DOCKER_MANIFEST}; give an OCI layout or the \
                 output of `docker save` (not of `docker export`)"
            )
        }
    }

    fn docker_plan(&self) -> Result<Plan> {
        let manifest = self.document(Path::new(DOCKER_MANIFEST))?;
        let images: Vec<DockerImage> = formats::parse(&manifest, DOCKER_MANIFEST)?;
        let image = match &images[..] {
            [] => refuse!("it holds no image"),
            [image] => image,
            _ => return Err(formats::several_images()),
        };
        let config = self.document(&image.config)?;
        let digest = Digest::of(&config);
        // The file's name is the only record of its digest.
        let stem = image.config.file_stem().unwrap_or_default().to_string_lossy();
        if let Ok(named) =
            Digest::try_from(format!("sha256:{}", stem.trim_start_matches("sha256:")))
        {
            named.verify(digest, CONFIG)?;
        }
        let layer = |path: &PathBuf| self.file(path).map(|(file, size)| Layer::File { file, size });
        let layers = image.layers.iter().map(layer).collect::<Result<_>>()?;
        Ok(Plan { digest, config: formats::parse(&config, CONFIG)?, layers })
    }

    fn document(&self, path: &Path) -> Result<Vec<u8>> {
        formats::read(self.file(path)?.0, &format!("{path:?}"))
    }

    fn file(&self, path: &Path) -> Result<(File, u64)> {
        let file = monitor_client::open_beneath(&self.0, path);
        match file.and_then(|file| Ok((file.metadata()?, file))) {
            Ok((found, file)) if found.is_file() => Ok((file, found.len())),
            Err(error) if error.kind() != ErrorKind::IsADirectory => {
                Err(error).at("open its", path)
            }
            _ => refuse!("its {path:?} is not a regular file"),
        }
    }
}

impl Source for Saved {
    fn manifest(&mut self, digest: Digest) -> Result<Box<dyn Read>> {
        self.blob(digest)
    }

    fn blob(&mut self, digest: Digest) -> Result<Box<dyn Read>> {
        Ok(Box::new(self.file(&Path::new("blobs/sha256").join(digest.hex()))?.0))
    }
}
