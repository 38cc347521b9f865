use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;
use walkdir::WalkDir;

use super::*;

const SHIPPED: &str = "as shipped\n";

struct Host(TempDir);

impl Host {
    fn with(files: &[&str]) -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|file| host.write(file, SHIPPED));
        host
    }

    fn write(&self, path: &str, text: &str) {
        write(&self.0.path().join(path), text.as_bytes(), 0o644).unwrap();
    }

    fn link(&self, path: &str, target: &str) {
        let path = self.0.path().join(path);
        make_folder(path.parent().unwrap()).unwrap();
        symlink(target, path).unwrap();
    }

    fn close(&self, path: &str) {
        fs::set_permissions(self.0.path().join(path), Permissions::from_mode(0o750)).unwrap();
    }

    /// Records a package that has one file besides its `conffiles` and `folders`.
    fn install(&self, name: &str, file: &str, conffiles: &[&str], folders: &[&str]) {
        let sum = dpkg::checksum(SHIPPED.as_bytes());
        let status = fs::read_to_string(self.0.path().join(dpkg::STATUS)).unwrap_or_default();
        let lines: String = conffiles.iter().map(|path| format!(" /{path} {sum}\n")).collect();
        let stanza =
            format!("Package: {name}\nArchitecture: amd64\nConffiles:\n{lines}Size: 1\n\n");
        self.write(dpkg::STATUS, &(status + &stanza));
        self.write(&format!("var/lib/dpkg/info/{name}:amd64.md5sums"), &format!("{sum}  {file}\n"));
        self.write(&format!("var/lib/dpkg/info/{name}:amd64.list"), &folders.join("\n"));
    }

    /// The files and links of a copy, and its sources.
    fn copy(&self, options: &EtcOptions) -> (String, Sources) {
        let into = tempfile::tempdir().unwrap();
        let sources = copy(self.0.path(), into.path(), options).unwrap();
        let etc = into.path().join("etc");
        let found = WalkDir::new(&etc).sort_by_file_name().into_iter().map(|it| it.unwrap());
        let names = found
            .filter(|it| !it.file_type().is_dir())
            .map(|it| it.path().strip_prefix(&etc).unwrap().display().to_string());
        (names.collect::<Vec<_>>().join(" "), sources)
    }
}

#[test]
fn toolchain_files_are_shown_and_their_secret_neighbours_are_not() {
    let host = Host::with(&[
        "etc/ssl/certs/ca.pem",
        "etc/ssl/private/server.key",
        "etc/pki/ca-trust/bundle.pem",
        "etc/pki/tls/private/server.key",
        "etc/maven/m2.conf",
        "etc/maven/settings.xml",
        "etc/java-17/net.properties",
        "etc/java-17/jmxremote.password",
        "etc/python3.11/site.py",
        "etc/pip.conf",
        "etc/npmrc",
        "etc/passwd",
        "etc/R/Renviron.site",
    ]);
    host.close("etc/java-17/jmxremote.password");
    assert_eq!(
        host.copy(&EtcOptions::default()).0,
        "java-17/net.properties maven/m2.conf pki/ca-trust/bundle.pem python3.11/site.py \
         ssl/certs/ca.pem"
    );
}

#[test]
fn a_packages_file_is_shown_only_as_it_was_shipped_and_open_to_all() {
    let conffiles = [
        "etc/tool/plain",
        "etc/tool/edited",
        "etc/tool/closed",
        "etc/tool/key",
        "etc/tool/private/file",
        "etc/apt/auth.conf.d/tool",
        "etc/linked/file",
    ];
    let host = Host::with(&conffiles[..6]);
    for file in ["etc/tool/added", "etc/site.conf", "root/file"] {
        host.write(file, SHIPPED);
    }
    host.write("etc/tool/edited", "token = 1234\n");
    host.close("etc/tool/closed");
    host.close("etc/tool/private");
    host.link("etc/linked", "../root");
    host.install("tool", "usr/bin/tool", &conffiles, &["/etc/tool"]);
    host.install("site", "usr/share/doc/site/copyright", &["etc/site.conf"], &[]);
    let options = EtcOptions { hidden: vec!["/etc/tool/key".into()], ..EtcOptions::default() };
    assert_eq!(host.copy(&options).0, "tool/plain");
}

#[test]
fn a_copy_of_a_packages_template_is_shown_with_the_link_that_turns_it_on() {
    let host = Host::with(&["etc/php/mods/json.ini"]);
    host.write("etc/php/mods/db.ini", "password = 1234\n");
    host.link("etc/php/conf.d/json.ini", "../mods/json.ini");
    host.link("etc/php/conf.d/db.ini", "../mods/db.ini");
    host.install("php", "usr/share/php/json.ini", &[], &["/etc/php", "/etc/php/conf.d"]);
    host.write("var/lib/ucf/registry", "php \t/etc/php/mods/json.ini\nphp /etc/php/mods/db.ini\n");
    assert_eq!(host.copy(&EtcOptions::default()).0, "php/conf.d/json.ini php/mods/json.ini");
}

#[test]
fn a_link_is_kept_only_if_it_leads_somewhere_inside() {
    let host = Host::with(&["usr/bin/gcc", "opt/jdk/java", "usr/local/etc/file", "etc/shadow"]);
    host.link("bin", "usr/bin");
    host.link("usr/bin/back", "/etc/shadow");
    for (name, target) in [
        ("cc", "/bin/gcc"),
        ("c89", "../alternatives/cc"),
        ("java", "/opt/jdk/java"),
        ("gone", "/usr/bin/absent"),
        ("covered", "/usr/local/etc/file"),
        ("hidden", "/usr/bin/back"),
        ("loop", "loop"),
    ] {
        host.link(&format!("etc/alternatives/{name}"), target);
    }
    let (names, sources) = host.copy(&EtcOptions::default());
    assert_eq!(names, "alternatives/c89 alternatives/cc");
    assert!(sources.missing.contains(&"/opt/jdk/java".into()));
    let options = EtcOptions { shown: vec!["/opt/jdk".into()], ..EtcOptions::default() };
    assert_eq!(host.copy(&options).0, "alternatives/c89 alternatives/cc alternatives/java");
}

#[test]
fn a_copy_is_stale_once_a_listed_file_or_the_packages_change() {
    for path in ["etc/ssl/certs/ca.pem", "etc/ssl/openssl.cnf", "etc/services", dpkg::STATUS] {
        let host = Host::with(&["etc/ssl/certs/ca.pem"]);
        let (_, sources) = host.copy(&EtcOptions::default());
        assert!(sources.are_unchanged(host.0.path()));
        // Older kernels stamp files by the tick.
        std::thread::sleep(std::time::Duration::from_millis(20));
        host.write(path, "new");
        assert!(!sources.are_unchanged(host.0.path()), "{path}");
    }
}
