//! The default image: the host's programs, and of its configuration only what they need.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::image::{DEFAULT_PATH, Entry, Image, children};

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

/// What is shown of `/etc`. The first component may end in `*`.
///
/// Where a folder also tends to hold credentials (`ssl`, `pki`, `maven`, `R`), only its harmless
/// children are named. Every match that is not a link costs each attempt a mount.
const ETC: &[&str] = &[
    // Finding programs and libraries. The linker reads ld.so.conf too.
    "alternatives",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    // Certificate authorities and TLS settings: Debian and Ubuntu, Arch, Fedora.
    "ssl/certs",
    "ssl/openssl.cnf",
    "ssl/cert.pem",
    "ca-certificates/extracted",
    "crypto-policies",
    "pki/ca-trust",
    "pki/java",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "pki/tls/openssl.d",
    // Tables that libraries read.
    "fonts",
    "localtime",
    "mime.types",
    "os-release",
    "protocols",
    "services",
    "terminfo",
    // Toolchains.
    "clang",
    "dotnet",
    "java*",
    "maven/logging",
    "maven/m2.conf",
    "m2.conf",
    "python*",
    "R/Makeconf",
    "R/Renviron",
    "R/ldpaths",
    "texmf",
];

/// Links that programs expect, into what the sandbox mounts.
const LINKS: &[(&str, &str)] = &[("/etc/mtab", "/proc/self/mounts"), ("/var/run", "/run")];

impl Image {
    /// The host image, as the host is now.
    pub fn host() -> Result<Self> {
        Ok(Self {
            name: NAME.into(),
            digest: None,
            env: [("PATH".into(), DEFAULT_PATH.into())].into(),
            entries: entries(Path::new("/"))?,
            lease: None,
        })
    }
}

fn entries(root: &Path) -> Result<Vec<Entry>> {
    let present = children(&root.join("etc"))?;
    let etc = ETC.iter().flat_map(|pattern| expand(pattern, &present));
    let mut entries = Vec::new();
    for path in PROGRAMS.iter().map(PathBuf::from).chain(etc) {
        entries.extend(Entry::of(root, &path)?);
    }
    for (inside, target) in LINKS {
        entries.push(Entry::Symlink { inside: inside.into(), target: target.into() });
    }
    Ok(entries)
}

/// The paths that a pattern of [`ETC`] stands for, given the names in `/etc`.
fn expand(pattern: &str, present: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let (first, rest) = pattern.split_once('/').unwrap_or((pattern, ""));
    let stem = first.strip_suffix('*');
    let matches = move |name: &&PathBuf| match stem {
        Some(stem) => name.as_os_str().as_bytes().starts_with(stem.as_bytes()),
        None => name.as_os_str() == first,
    };
    present.iter().filter(matches).map(move |name| {
        let mut path = Path::new("etc").join(name);
        path.extend(Path::new(rest));
        path
    })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    fn host_with(files: &[&str]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for file in files {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        root
    }

    #[test]
    fn toolchain_files_are_shown_and_their_secret_neighbours_are_not() {
        let shown = [
            "usr/bin/cc",
            "lib/libc.so.6",
            "etc/ssl/certs/ca.pem",
            "etc/pki/ca-trust/extracted/bundle.pem",
            "etc/maven/m2.conf",
            "etc/java-17-openjdk/net.properties",
            "etc/python3.11/sitecustomize.py",
        ];
        let hidden = [
            "etc/ssl/private/server.key",
            "etc/pki/tls/private/server.key",
            "etc/maven/settings.xml",
            "etc/pip.conf",
            "etc/npmrc",
            "etc/passwd",
            "etc/R/Renviron.site",
            "var/lib/runnerd/key",
            "home/user/notes",
        ];
        let root = host_with(&[&shown[..], &hidden].concat());
        let entries = entries(root.path()).unwrap();
        let visible =
            |file: &str| entries.iter().any(|e| Path::new("/").join(file).starts_with(e.inside()));
        shown.iter().for_each(|file| assert!(visible(file), "{file}"));
        hidden.iter().for_each(|file| assert!(!visible(file), "{file}"));
    }

    #[test]
    fn a_link_stays_a_link_and_a_folder_is_bound() {
        let root = host_with(&["etc/services", "sbin/init"]);
        symlink("usr/bin", root.path().join("bin")).unwrap();
        let bind = |path: &str, is_dir| Entry::Bind {
            host: root.path().join(path),
            inside: Path::new("/").join(path),
            is_dir,
        };
        let link = Entry::Symlink { inside: "/bin".into(), target: "usr/bin".into() };
        let expected = [link, bind("sbin", true), bind("etc/services", false)];
        assert_eq!(entries(root.path()).unwrap()[..3], expected);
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
