//! Fetching, verifying and unpacking an image's layers.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use super::formats::Descriptor;
use super::jailed::JailedUnpacker;
use super::plan::{Layer, Plan, Source};
use super::stream::{Report, Step, Watched};
use crate::digest::Digesting;
use crate::error::{At, Error, Result, failed, refuse};
use crate::store::{Name, Store, Stored};

const MAX_LAYERS: usize = 256;

/// Puts the image in the store.
pub(super) fn add(
    store: &Store,
    name: &Name,
    plan: Plan,
    source: &mut dyn Source,
    report: Report,
) -> Result<Stored> {
    check(&plan, store.limits.bytes)?;
    store.insert(name, plan.digest, (plan.config.env()?, plan.config.runtime()), |rootfs| {
        let unpacker = JailedUnpacker::start(store, rootfs)?;
        let of = plan.layers.len();
        for (layer, (content, diff_id)) in
            (1..).zip(plan.layers.into_iter().zip(plan.config.rootfs.diff_ids))
        {
            let size = content.size();
            let in_layer = |e| Error::Invalid(format!("layer {layer} of {of}: {e}"));
            let file = match content {
                Layer::File { file, .. } => file,
                Layer::Blob(blob) => fetch(
                    &blob,
                    source,
                    rootfs.parent().unwrap_or(rootfs),
                    Step::Fetch { layer, of },
                    report,
                )
                .map_err(in_layer)?,
            };
            let packed = Watched::new(file, Step::Unpack { layer, of }, size, report);
            unpacker.apply(packed, Some(diff_id)).map_err(in_layer)?;
        }
        Ok(())
    })
}

fn check(plan: &Plan, max_bytes: u64) -> Result<()> {
    plan.config.check_platform()?;
    let (layers, diff_ids) = (plan.layers.len(), plan.config.rootfs.diff_ids.len());
    if layers != diff_ids {
        refuse!("it has {layers} layers, but its configuration lists {diff_ids}");
    }
    if layers > MAX_LAYERS {
        refuse!("it is past the limit of {MAX_LAYERS} layers");
    }
    if plan.layers.iter().map(Layer::size).fold(0, u64::saturating_add) > max_bytes {
        refuse!("its layers are past the limit of {max_bytes} bytes");
    }
    Ok(())
}

/// Copies a blob to a nameless file beside `near`, so that it is verified before it is parsed.
fn fetch(
    blob: &Descriptor,
    source: &mut dyn Source,
    near: &Path,
    step: Step,
    report: Report,
) -> Result<File> {
    let mut file = tempfile::tempfile_in(near).at("make a file in", near)?;
    let content = source.blob(blob.digest)?.take(blob.size.saturating_add(1));
    let mut content = Digesting::new(Watched::new(content, step, blob.size, report));
    let size = io::copy(&mut content, &mut file).map_err(failed("fetch it"))?;
    if size != blob.size {
        refuse!("it is damaged or altered: it does not have the stated {} bytes", blob.size);
    }
    blob.digest.verify(content.finish(), "it")?;
    file.rewind().map_err(failed("rewind it"))?;
    Ok(file)
}
