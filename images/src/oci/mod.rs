//! Adding OCI images to the store: find the manifest, verify, unpack, name.

mod formats;
mod http;
mod jailed;
mod layers;
mod plan;
mod reference;
mod registry;
mod saved;
mod stream;

use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;

pub use self::formats::architecture;
pub use self::http::{Credentials, PullOptions};
pub use self::jailed::serve_unpacking;
pub(crate) use self::reference::Reference;
pub use self::reference::{registry_of, whole_reference};
use self::registry::Registry;
use self::saved::Saved;
pub use self::stream::{Progress, Step};
use crate::error::{Error, Result, refuse};
use crate::image::Image;
use crate::store::{Name, Store, Stored};

const LOCK_RETRY: Duration = Duration::from_millis(50);

impl Store {
    /// Adds the image in an OCI layout or docker archive: a folder, or a tar file that may be
    /// packed with gzip or zstd.
    ///
    /// A name that exists moves to the new image; attempts that use the old one keep it.
    pub fn import(
        &self,
        path: &Path,
        name: &str,
        report: &mut dyn FnMut(Progress),
    ) -> Result<Stored> {
        let name = Name::parse(name)?;
        self.with_scratch(|scratch| {
            let mut saved = Saved::open(path, scratch, self, report)?;
            layers::add(self, &name, saved.plan()?, &mut saved, report)
        })
        .map_err(|cause| cause.during(format!("import {path:?}")))
    }

    /// Adds an image from a registry, as [`Store::import`] does. `name` defaults to `reference`.
    pub fn pull(
        &self,
        reference: &str,
        name: Option<&str>,
        options: &PullOptions,
        report: &mut dyn FnMut(Progress),
    ) -> Result<Stored> {
        let mut pull = || {
            let mut registry = Registry::new(Reference::parse(reference)?, options)?;
            let name = Name::parse(name.unwrap_or(reference))?;
            layers::add(self, &name, registry.plan()?, &mut registry, report)
        };
        pull().map_err(|cause| cause.during(format!("pull {reference:?}")))
    }

    /// Opens the image named `reference`, and pulls it first if it is not stored. Of those who ask
    /// at the same time, one pulls and the others wait.
    pub fn open_or_pull(
        &self,
        reference: &str,
        options: &PullOptions,
        report: &mut dyn FnMut(Progress),
    ) -> Result<Image> {
        let name = Name::parse(reference)?;
        loop {
            let pulling = self.lock_pull(&name)?;
            match self.open(reference) {
                Err(Error::NoSuchImage(_)) => {}
                opened => return opened,
            }
            if options.cancel.load(Ordering::Relaxed) {
                refuse!("the pull of {reference:?} was cancelled");
            }
            if pulling.is_some() {
                self.pull(reference, None, options, report)?;
                return self.open(reference);
            }
            std::thread::sleep(LOCK_RETRY);
        }
    }
}
