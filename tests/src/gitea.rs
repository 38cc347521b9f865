//! A real Gitea with one private repository. It needs `.tools/gitea`, git and curl.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use crate::Ca;

/// The repository. It starts with a `README.md` on `main`, and [`ISSUE_TITLE`] as issue 1.
pub const REPOSITORY: &str = "acme/project";
pub const ISSUE_TITLE: &str = "The greeting is wrong";
/// The name of [`Gitea::named`]. Every certificate has it beside the address.
pub const HOST: &str = "git.example.test";

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.tools/gitea/bin/gitea");
const USER: &str = "acme";
/// Of every user.
pub const PASSWORD: &str = "a-dummy-password";
const READ_SCOPES: &str = "read:repository,read:issue";

/// A running server. It ends when dropped, or when the thread that started it does.
pub struct Gitea {
    /// Such as `https://git.example.test`, with no slash at the end.
    pub url: String,
    pub read_token: String,
    pub write_token: String,
    pub owner_token: String,
    folder: PathBuf,
    server: Child,
}

impl Gitea {
    /// Starts it on `address` with its files in `folder`: over HTTPS with a certificate from `ca`,
    /// or else over plain HTTP. Call [`crate::enter`] first.
    pub fn start(folder: &Path, address: impl Into<SocketAddr>, ca: Option<&Ca>) -> Self {
        let address = address.into();
        Self::launch(folder, address, &address.ip().to_string(), ca)
    }

    /// Starts it as `https://git.example.test`, on port 443 of `ip`. That name resolves for the
    /// calling thread and what it starts: see [`crate::add_host`].
    pub fn named(folder: &Path, ip: Ipv4Addr, ca: &Ca) -> Self {
        crate::add_host(folder, HOST, ip);
        Self::launch(folder, (ip, 443).into(), HOST, Some(ca))
    }

    fn launch(folder: &Path, address: SocketAddr, host: &str, ca: Option<&Ca>) -> Self {
        let folder = folder.join("gitea");
        let url = configure(&folder, address, host, ca);
        run(gitea(&folder).arg("migrate"));
        let owner_token = create_user(&folder, USER);
        let token = |name: &str, scopes: &str| {
            let command = format!(
                "admin user generate-access-token --raw --username {USER} --token-name {name} \
                 --scopes {scopes}"
            );
            // A warning about running as root comes first.
            let output = run(gitea(&folder).args(command.split(' ')));
            output.lines().last().expect("Gitea prints the token").to_owned()
        };
        let log = File::create(folder.join("server.log")).unwrap();
        let mut server = gitea(&folder);
        server.arg("web").stdout(log.try_clone().unwrap()).stderr(log);
        let started = Self {
            url,
            read_token: token("read", READ_SCOPES),
            write_token: token("write", "write:repository"),
            owner_token,
            server: server.spawn().expect("start Gitea"),
            folder,
        };
        started.wait_until("listen", || TcpStream::connect(address).is_ok());
        started.fill();
        started
    }

    pub fn api_url(&self) -> String {
        format!("{}/api/v1", self.url)
    }

    pub fn repository_url(&self) -> String {
        format!("{}/{REPOSITORY}.git", self.url)
    }

    /// The root that the server's certificate leads to, for `egress.ca_file`.
    pub fn ca_file(&self) -> PathBuf {
        self.folder.join("ca.pem")
    }

    /// This forge's table for the configuration. Its token commands note each run in
    /// [`Self::tokens_minted`].
    pub fn forge_table(&self) -> String {
        let (_, host) = self.url.split_once("://").unwrap();
        let mut table =
            format!("[forges.{host:?}]\nkind = \"gitea\"\napi_url = {:?}\n", self.api_url());
        for (access, token) in [("read", &self.read_token), ("write", &self.write_token)] {
            let script = format!("echo {access} >>\"$0\"; echo {token}");
            let log = self.folder.join("minted");
            table += &format!("{access}_token_command = [\"sh\", \"-c\", {script:?}, {log:?}]\n");
        }
        fs::write(self.folder.join("minted"), "").unwrap();
        table
    }

    /// `read` or `write`, for each run of a token command since [`Self::forge_table`].
    pub fn tokens_minted(&self) -> Vec<String> {
        let log = fs::read_to_string(self.folder.join("minted")).expect("call forge_table first");
        log.lines().map(String::from).collect()
    }

    /// Makes another repository of the same owner, and returns its URL.
    pub fn add_repository(&self, name: &str, private: bool) -> String {
        self.api_root(
            "POST",
            "/user/repos",
            &format!(r#"{{"name": "{name}", "private": {private}}}"#),
        );
        format!("{}/{USER}/{name}.git", self.url)
    }

    /// For a script that runs git or git-lfs as the owner: the settings, as `export` commands.
    pub fn login_script(&self) -> String {
        format!(
            "export GIT_SSL_CAINFO={:?} GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_1=credential.helper \
             GIT_CONFIG_VALUE_1='!f() {{ echo username={USER}; echo password={}; }}; f'",
            self.ca_file(),
            self.owner_token
        )
    }

    /// Adds a user who may read the repository and does not own it. Returns a token of all scopes.
    pub fn add_reader(&self, name: &str) -> String {
        let token = create_user(&self.folder, name);
        self.api("PUT", &format!("/collaborators/{name}"), r#"{"permission": "read"}"#);
        token
    }

    /// Calls the API as the owner, at a path beneath the repository such as `/pulls`. The answer
    /// must be a success. An empty `json` sends no body.
    pub fn api(&self, method: &str, path: &str, json: &str) -> String {
        self.api_root(method, &format!("/repos/{REPOSITORY}{path}"), json)
    }

    /// Like [`Self::api`], from the API's root.
    pub fn api_root(&self, method: &str, path: &str, json: &str) -> String {
        let authorization = format!("Authorization: token {}", self.owner_token);
        self.request(method, &format!("/api/v1{path}"), &[authorization], json)
    }

    /// Like [`Self::api`], from the server's root and with just these headers.
    pub fn request(&self, method: &str, path: &str, headers: &[String], json: &str) -> String {
        let mut curl = isolated("curl", &self.folder);
        curl.args(["-sS", "--fail-with-body", "-m", "60", "-X", method]);
        curl.args(headers.iter().flat_map(|header| ["-H", header]));
        if !json.is_empty() {
            curl.args(["-H", "Content-Type: application/json", "--data-raw", json]);
        }
        run(curl.arg(format!("{}{path}", self.url)))
    }

    /// Commits files, each a path and its content, on top of the last such commit. Pushes the
    /// commit to `branch` and returns its id.
    pub fn push(&self, branch: &str, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            let path = self.folder.join("clone").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        self.git(&["add", "-A"]);
        self.git(&["commit", "-m", "Change files"]);
        self.git(&["push", &self.repository_url(), &format!("HEAD:refs/heads/{branch}")]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Runs git as the owner, in the clone that [`Self::push`] commits to.
    pub fn git(&self, arguments: &[&str]) -> String {
        let settings = [
            format!("user.name={USER}"),
            format!("user.email={USER}@example.test"),
            format!("http.extraHeader=Authorization: token {}", self.owner_token),
        ];
        let mut git = isolated("git", &self.folder);
        git.current_dir(self.folder.join("clone"));
        run(git.args(settings.iter().flat_map(|setting| ["-c", setting])).args(arguments))
    }

    fn wait_until(&self, what: &str, is_done: impl Fn() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !is_done() {
            let log = || fs::read_to_string(self.folder.join("server.log")).unwrap();
            assert!(Instant::now() < deadline, "Gitea does not {what}:\n{}", log());
            thread::sleep(Duration::from_millis(50));
        }
    }

    fn fill(&self) {
        self.api_root("POST", "/user/repos", r#"{"name": "project", "private": true}"#);
        self.git(&["init", "--initial-branch=main"]);
        self.push("main", &[("README.md", "Helo\n")]);
        let issue = format!(r#"{{"title": "{ISSUE_TITLE}", "body": "It should say Hello."}}"#);
        self.api("POST", "/issues", &issue);
        // Gitea notes the first push in the background. Until then, pull requests are a 404.
        self.wait_until("show the first push", || {
            self.api("GET", "", "").contains(r#""empty":false"#)
        });
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

/// Writes the server's files and returns its URL.
fn configure(folder: &Path, address: SocketAddr, host: &str, ca: Option<&Ca>) -> String {
    assert!(Path::new(PROGRAM).exists(), "{PROGRAM} is missing; run scripts/prepare");
    fs::create_dir_all(folder.join("clone")).unwrap();
    let (ip, port, root) = (address.ip(), address.port(), folder.display());
    if let Some(ca) = ca {
        let (certificate, key) = ca.issue_pem(&[&ip.to_string(), HOST]);
        for (name, pem) in [("cert.pem", certificate), ("key.pem", key), ("ca.pem", ca.pem())] {
            fs::write(folder.join(name), pem).unwrap();
        }
    }
    let (scheme, usual_port) = if ca.is_some() { ("https", 443) } else { ("http", 80) };
    let authority = if port == usual_port { host.to_owned() } else { format!("{host}:{port}") };
    let url = format!("{scheme}://{authority}");
    let settings = format!(
        "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
         [server]
         PROTOCOL = {scheme}
         HTTP_ADDR = {ip}
         HTTP_PORT = {port}
         ROOT_URL = {url}/
         CERT_FILE = {root}/cert.pem
         KEY_FILE = {root}/key.pem
         DISABLE_SSH = true
         OFFLINE_MODE = true
         LFS_START_SERVER = true
         [database]
         DB_TYPE = sqlite3
         SQLITE_JOURNAL_MODE = WAL
         SQLITE_TIMEOUT = 30000
         [security]
         INSTALL_LOCK = true
         [cron.update_checker]
         ENABLED = false
         [log]
         LEVEL = Error
         logger.router.MODE =
         [log.console]
         STDERR = true"
    );
    fs::write(folder.join("app.ini"), settings).unwrap();
    url
}

/// Returns a token of the new user, with all scopes.
fn create_user(folder: &Path, name: &str) -> String {
    let command = format!(
        "admin user create --username {name} --email {name}@example.test --password {PASSWORD} \
         --must-change-password=false --access-token --access-token-scopes all"
    );
    let output = run(gitea(folder).args(command.split(' ')));
    let line = output.lines().find(|line| line.starts_with("Access token"));
    line.and_then(|line| line.rsplit(' ').next()).expect("Gitea prints the token").to_owned()
}

fn gitea(folder: &Path) -> Command {
    let mut command = isolated("setpriv", folder);
    command.args(["--pdeathsig", "KILL", PROGRAM, "--work-path"]).arg(folder);
    command.arg("--config").arg(folder.join("app.ini"));
    command
}

/// A command that sees none of this machine's settings or proxies, and trusts the test's root.
fn isolated(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", folder);
    command.envs(["CURL_CA_BUNDLE", "GIT_SSL_CAINFO"].map(|name| (name, folder.join("ca.pem"))));
    command
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout.trim().to_owned()
}
