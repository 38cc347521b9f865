//! Finding a service's programs.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, OFlags};

use super::table::{Definition, Origin};
use crate::image::Image;
use crate::root::Root;
use crate::store::Store;

/// Where the programs are.
#[derive(Debug, Clone)]
pub(super) struct Location {
    pub(super) image: Image,
    /// On the host, with links resolved. In an image, the folder above the first program's.
    pub(super) prefix: String,
    /// Changes whenever a program does.
    pub(super) identity: String,
}

/// The location, or why there is none.
pub(super) fn find(service: &Definition, store: &Store) -> Result<Location, String> {
    match &service.origin {
        Origin::Prefixes(prefixes) => on_host(prefixes, &service.programs),
        Origin::Image(name) => {
            in_image(store.open(name).map_err(|e| e.to_string())?, &service.programs)
        }
    }
}

fn on_host(prefixes: &[PathBuf], programs: &[String]) -> Result<Location, String> {
    let found = prefixes.iter().find_map(|prefix| {
        Some((monitor_client::inspect(prefix).ok()?.path, identity(&prefix.join("bin"), programs)?))
    });
    let (prefix, identity) = found.ok_or_else(|| {
        let folders: Vec<_> = prefixes.iter().map(|prefix| prefix.join("bin")).collect();
        format!("no folder of {folders:?} has all of {programs:?}, runnable by every user")
    })?;
    let Some(prefix) = prefix.to_str().filter(|text| *text != "/" && !text.contains(':')) else {
        return Err(format!("the prefix {prefix:?} must be below /, in UTF-8 and without a colon"));
    };
    let mut image = Image::host().map_err(|e| e.to_string())?;
    image.env.entry("PATH".into()).and_modify(|path| path.insert_str(0, &format!("{prefix}/bin:")));
    Ok(Location { image, prefix: prefix.into(), identity })
}

fn identity(bin: &Path, programs: &[String]) -> Option<String> {
    let identify = |program: &String| {
        let file = monitor_client::inspect(&bin.join(program))
            .ok()
            .filter(|file| is_runnable(file.mode))?;
        Some(format!("{} {} {}.{};", file.inode, file.size, file.modified.0, file.modified.1))
    };
    programs.iter().map(identify).collect()
}

fn in_image(image: Image, programs: &[String]) -> Result<Location, String> {
    let ((rootfs, _), identity) =
        image.lease.as_ref().zip(image.digest.clone()).ok_or("not stored")?;
    let root = Root::new(rootfs).map_err(|e| e.to_string())?;
    let path = image.env.get("PATH").map_or("", String::as_str);
    let has = |folder: &Path, program: &str| {
        let file = root.open(&folder.join(program), OFlags::RDONLY);
        file.and_then(|file| file.metadata()).is_ok_and(|file| is_runnable(file.mode()))
    };
    let folder_of = |program: &String| {
        let folder = path.split(':').map(Path::new).find(|folder| has(folder, program));
        folder.ok_or_else(|| format!("the image {:?} has no {program:?} on its PATH", image.name))
    };
    let folders = programs.iter().map(folder_of).collect::<Result<Vec<_>, _>>()?;
    let prefix = folders.first().and_then(|folder| folder.parent()).unwrap_or(Path::new("/"));
    Ok(Location { prefix: prefix.to_string_lossy().into(), identity, image })
}

fn is_runnable(mode: u32) -> bool {
    FileType::from_raw_mode(mode).is_file() && mode & 0o001 != 0
}
