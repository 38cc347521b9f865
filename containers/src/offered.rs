//! The operator's stored images, as a read-only store of Podman's.
//!
//! Each becomes an image of one layer, which is a mount of its files. The layout is that of the
//! `overlay` driver of containers/storage.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{IMAGES, Offered, Settings};

const CREATED: &str = "1970-01-01T00:00:00Z";

fn hex(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

pub(crate) fn write_store(store: &Path, settings: &Settings) -> io::Result<()> {
    fs::create_dir_all(store.join("overlay/l"))?;
    let (mut layers, mut images) = (Vec::new(), Vec::new());
    for (index, image) in settings.images.iter().enumerate() {
        // No tar file has this digest. It only names the layer.
        let layer = hex(&image.digest);
        layers.push(write_layer(store, &layer, &Path::new(IMAGES).join(index.to_string()))?);
        images.push(write_image(store, image, &layer, &settings.architecture)?);
    }
    for (kind, list) in [("layers", layers), ("images", images)] {
        let folder = store.join(format!("overlay-{kind}"));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{kind}.json")), json!(list).to_string())?;
        fs::write(folder.join(format!("{kind}.lock")), "")?;
    }
    Ok(())
}

fn write_layer(store: &Path, id: &str, files: &Path) -> io::Result<Value> {
    let (folder, link) = (store.join("overlay").join(id), id[..26].to_uppercase());
    fs::create_dir_all(folder.join("diff"))?;
    rustix::mount::mount_bind(files, folder.join("diff"))?;
    fs::write(folder.join("link"), &link)?;
    symlink(format!("../{id}/diff"), store.join("overlay/l").join(link))?;
    let digest = format!("sha256:{id}");
    Ok(json!({ "id": id, "created": CREATED, "diff-digest": digest, "diff-size": 1 }))
}

fn write_image(
    store: &Path,
    image: &Offered,
    layer: &str,
    architecture: &str,
) -> io::Result<Value> {
    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "created": CREATED,
        "config": image.runtime,
        "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{layer}")] },
        "history": [{ "created": CREATED, "comment": image.digest }],
    })
    .to_string();
    let (id, kind) = (hex(&config), |name| format!("application/vnd.oci.image.{name}"));
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": kind("manifest.v1+json"),
        "config": { "mediaType": kind("config.v1+json"), "digest": format!("sha256:{id}"), "size": config.len() },
        "layers": [{ "mediaType": kind("layer.v1.tar"), "digest": format!("sha256:{layer}"), "size": 1 }],
    })
    .to_string();

    let (folder, key) = (store.join("overlay-images").join(&id), format!("sha256:{id}"));
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("manifest"), &manifest)?;
    // A name with a colon in it is stored encoded.
    fs::write(folder.join(format!("={}", BASE64_STANDARD.encode(&key))), &config)?;
    let documents = [("manifest", &manifest), (&key, &config)];
    let digests = documents.map(|(name, text)| (name, format!("sha256:{}", hex(text))));
    Ok(json!({
        "id": id,
        "digest": digests[0].1,
        "names": image.names,
        "layer": layer,
        "metadata": "{}",
        "created": CREATED,
        "big-data-names": documents.map(|(name, _)| name),
        "big-data-sizes": BTreeMap::from(documents.map(|(name, text)| (name, text.len()))),
        "big-data-digests": BTreeMap::from(digests.clone()),
    }))
}
