//! The default image: the host's programs, and of its configuration only what they need.

mod dpkg;
pub(crate) mod etc;
mod links;

use std::path::Path;

use crate::error::Result;
use crate::image::{DEFAULT_PATH, Entry, Image};

pub(crate) const NAME: &str = "host";

/// `/usr`, its companions, and the parts of toolchains that distributions keep in `/var`.
const PROGRAMS: &[&str] = &[
    "usr",
    "bin",
    "sbin",
    "lib",
    "lib32",
    "lib64",
    "libx32",
    "var/lib/gems",
    "var/lib/ghc",
    "var/lib/texmf",
];

/// Configuration inside the host's `/usr`, which a sandbox must cover. npm keeps tokens there.
pub const HOST_SETTINGS: [&str; 2] = ["/usr/etc", "/usr/local/etc"];

impl Image {
    /// The host image, as the host is now. Its `/etc` is [`Store::host_etc`](crate::Store::host_etc).
    pub fn host() -> Result<Self> {
        Ok(Self {
            name: NAME.into(),
            digest: None,
            env: [("PATH".into(), DEFAULT_PATH.into())].into(),
            entries: entries(Path::new("/"))?,
            overlay_base: None,
            runtime: serde_json::Map::new(),
            last_owner: 0,
            lease: None,
        })
    }
}

fn entries(root: &Path) -> Result<Vec<Entry>> {
    let programs = PROGRAMS.iter().filter_map(|path| Entry::of(root, Path::new(path)).transpose());
    let run = Entry::Symlink { inside: "/var/run".into(), target: "/run".into() };
    programs.chain([Ok(run)]).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_stays_a_link_a_folder_is_bound_and_the_rest_is_left_out() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["sbin", "home/user", "var/lib/runnerd"] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        symlink("usr/bin", root.path().join("bin")).unwrap();
        let link = |inside: &str, target: &str| Entry::Symlink {
            inside: inside.into(),
            target: target.into(),
        };
        let bind =
            Entry::Bind { host: root.path().join("sbin"), inside: "/sbin".into(), is_dir: true };
        let expected = [link("/bin", "usr/bin"), bind, link("/var/run", "/run")];
        assert_eq!(entries(root.path()).unwrap(), expected);
    }

    #[test]
    fn no_entry_of_this_host_lies_beneath_another() {
        let entries = Image::host().unwrap().entries;
        assert!(entries.iter().any(|entry| entry.inside() == Path::new("/usr")));
        for entry in &entries {
            let above = entries.iter().filter(|other| entry.inside().starts_with(other.inside()));
            assert_eq!(above.count(), 1, "{entry:?}");
        }
    }
}
