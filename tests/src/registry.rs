//! A real image registry, and a small real image to put in it.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{Ca, Request, Response, respond};

/// From the package busybox-static.
const BUSYBOX: &str = "/bin/busybox";
const IMAGE: &str = "layout:latest";
const PORT: u16 = 5000;

/// [`Registry::PASSWORD`] under bcrypt, the only hash that the registry reads.
const PASSWORD_HASH: &str = "$2b$04$Bi2OUp209j9kcCDukf8xb.shSgeLU3JV4.IQRspAgEnTzSGKMIPcC";

/// An OCI layout that holds one image, built by umoci.
pub struct Layout(TempDir);

impl Layout {
    /// Static busybox with all its commands in `/bin`, and no C library. A second layer has
    /// `/etc/motd`, which says `busybox`. Its variables are `PATH=/bin` and `IMAGE=busybox`.
    pub fn busybox() -> Self {
        let layout = Self(tempfile::tempdir().unwrap());
        let (bin, etc) = (layout.0.path().join("bin"), layout.0.path().join("etc"));
        [&bin, &etc].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        fs::copy(BUSYBOX, bin.join("busybox")).expect("copy busybox (install busybox-static)");
        for command in layout.run(BUSYBOX, &["--list"]).lines().filter(|name| *name != "busybox") {
            symlink("busybox", bin.join(command)).unwrap();
        }
        fs::write(etc.join("motd"), "busybox\n").unwrap();
        layout.run("umoci", &["init", "--layout", "layout"]);
        layout.run("umoci", &["new", "--image", IMAGE]);
        layout.run("umoci", &["insert", "--image", IMAGE, "bin", "/bin"]);
        layout.run("umoci", &["insert", "--image", IMAGE, "etc", "/etc"]);
        let variables = ["--config.env=PATH=/bin", "--config.env=IMAGE=busybox"];
        layout.run("umoci", &[&["config", "--image", IMAGE][..], &variables].concat());
        layout
    }

    /// Adds a layer with `/go` and `/go/src`, and the file `/go/env`, which all may write to.
    pub fn with_open_folder(self) -> Self {
        self.run("sh", &["-ec", "mkdir -p go/src; echo shipped >go/env; chmod -R a+rwX go"]);
        self.run("umoci", &["insert", "--image", IMAGE, "go", "/go"]);
        self
    }

    /// Adds the user `app`, 1234, who owns `/home/app`, and `/tmp`. Its command greets.
    pub fn with_user(self) -> Self {
        let script = "mkdir -p more/etc more/home/app more/var/lib/dpkg/info; mkdir -m 1777 more/tmp
            touch more/var/lib/dpkg/status more/etc/group; chown 1234:1234 more/home/app
            printf '%s\\n' root:x:0:0::/root:/bin/sh app:x:1234:1234::/home/app:/bin/sh >more/etc/passwd";
        self.run("sh", &["-ec", script]);
        self.run("umoci", &["insert", "--image", IMAGE, "more", "/"]);
        self.run("umoci", &["config", "--image", IMAGE, "--config.cmd=echo", "--config.cmd=hello"]);
        self
    }

    /// Answers as a registry that has this image under every name.
    pub fn answer(&self, request: &Request) -> Response {
        let blob =
            |digest: &str| fs::read(self.path().join("blobs").join(digest.replace(':', "/")));
        let index = fs::read(self.path().join("index.json")).unwrap();
        let index: serde_json::Value = serde_json::from_slice(&index).unwrap();
        match request.uri().path().rsplit('/').collect::<Vec<_>>()[..] {
            [_, "manifests", ..] => {
                let manifest = blob(index["manifests"][0]["digest"].as_str().unwrap()).unwrap();
                respond(200, "application/vnd.oci.image.manifest.v1+json", manifest)
            }
            [digest, "blobs", ..] => {
                respond(200, "application/octet-stream", blob(digest).unwrap())
            }
            _ => respond(200, "application/json", "{}"),
        }
    }

    /// The layout's folder.
    pub fn path(&self) -> PathBuf {
        self.0.path().join("layout")
    }

    /// Copies the image with skopeo, to a destination such as `docker-archive:/tmp/image.tar`.
    pub fn copy(&self, options: &[&str], destination: &str) {
        let source = format!("oci:{IMAGE}");
        self.run("skopeo", &[&["copy", "--quiet"], options, &[&source, destination]].concat());
    }

    fn run(&self, program: &str, args: &[&str]) -> String {
        let output = tool(program, self.0.path()).args(args).output();
        let output = output.unwrap_or_else(|e| panic!("run {program} (is it installed?): {e}"));
        assert!(output.status.success(), "{program} {args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }
}

/// `docker-registry` on port 5000 of an address of the sealed network, until it is dropped.
pub struct Registry {
    address: SocketAddr,
    server: Child,
    folder: TempDir,
}

impl Registry {
    pub const USERNAME: &str = "tester";
    pub const PASSWORD: &str = "sesame-4-tests";

    /// Plain HTTP, open to all.
    pub fn open(ip: Ipv4Addr) -> Self {
        Self::start(ip, tempfile::tempdir().unwrap(), "", "")
    }

    /// HTTPS under `ca`, for [`Self::USERNAME`] with [`Self::PASSWORD`] alone.
    pub fn private(ip: Ipv4Addr, ca: &Ca) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (certificate, key) = ca.issue_pem(&[&ip.to_string()]);
        let users = format!("{}:{PASSWORD_HASH}\n", Self::USERNAME);
        let files =
            [("ca.crt", ca.pem()), ("cert.pem", certificate), ("key.pem", key), ("users", users)];
        for (name, contents) in files {
            fs::write(folder.path().join(name), contents).unwrap();
        }
        let tls = "tls: { certificate: cert.pem, key: key.pem }";
        Self::start(ip, folder, tls, "auth: { htpasswd: { realm: tests, path: users } }")
    }

    /// Pushes the image as `name`, such as `team/app:1`, and returns its whole reference.
    pub fn push(&self, layout: &Layout, name: &str) -> String {
        let reference = format!("{}/{name}", self.address);
        let trust = if self.folder.path().join("ca.crt").exists() {
            format!("--dest-cert-dir={}", self.folder.path().display())
        } else {
            "--dest-tls-verify=false".into()
        };
        let login = format!("--dest-creds={}:{}", Self::USERNAME, Self::PASSWORD);
        layout.copy(&[&trust, &login], &format!("docker://{reference}"));
        reference
    }

    /// How often it has answered a request, such as `GET /v2/`, with 200.
    pub fn answered(&self, request: &str) -> usize {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
        let is_answer = |line: &&str| line.contains(&format!("\"{request} HTTP/1.1\" 200"));
        log.lines().filter(is_answer).count()
    }

    fn start(ip: Ipv4Addr, folder: TempDir, tls: &str, auth: &str) -> Self {
        let address = SocketAddr::from((ip, PORT));
        let config = format!(
            "version: 0.1\nstorage: {{ inmemory: {{}} }}\nhttp: {{ addr: '{address}', {tls} }}\n{auth}"
        );
        fs::write(folder.path().join("config.yml"), config).unwrap();
        let log_path = folder.path().join("log");
        let log = File::create(&log_path).unwrap();
        let mut server = tool("docker-registry", folder.path());
        // The registry reads every variable that starts with REGISTRY_ as a setting.
        server.env_remove("REGISTRY_AUTH_FILE");
        server.args(["serve", "config.yml"]).stdout(log.try_clone().unwrap()).stderr(log);
        let server = server.spawn().expect("run docker-registry (is it installed?)");
        let registry = Self { address, server, folder };
        let deadline = Instant::now() + Duration::from_secs(30);
        while TcpStream::connect(address).is_err() {
            assert!(Instant::now() < deadline, "no registry: {:?}", fs::read_to_string(&log_path));
            sleep(Duration::from_millis(10));
        }
        registry
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// A program that has none of the caller's settings or logins, and keeps its own in `folder`.
fn tool(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin");
    command.env("HOME", folder).env("REGISTRY_AUTH_FILE", folder.join("auth.json"));
    // Otherwise skopeo, run by root, keeps a cache under /var/lib.
    command.env("_CONTAINERS_ROOTLESS_UID", "1000");
    command
}
