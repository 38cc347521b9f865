//! Repositories behind a URL: git's own HTTP backend, over TLS in the sealed network.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use runnerd_git::*;
use sealed::{Ca, Request, Response, address, respond};

use crate::fixture::*;

const HOST: &str = "203.0.113.10";
const URL: &str = "https://203.0.113.10/origin";
const TOKEN: &str = "forge-token-value";

fn basic() -> String {
    BASE64_STANDARD.encode(format!("robot:{TOKEN}"))
}

fn backend(request: &Request) -> Response {
    sealed::git_backend(Path::new("/run"), OWNER, request)
}

/// The uid and the arguments of each process in this test's network namespace.
fn processes() -> Vec<(u32, String)> {
    let ours = fs::read_link("/proc/thread-self/ns/net").unwrap();
    let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    all.filter(|dir| fs::read_link(dir.join("ns/net")).is_ok_and(|net| net == ours))
        .filter_map(|dir| {
            let arguments = fs::read_to_string(dir.join("cmdline")).ok()?;
            Some((dir.join("fd").metadata().ok()?.uid(), arguments))
        })
        .collect()
}

/// A server that wants the token, but sends `/moved` on to a second host, which is open to all.
struct Forge {
    world: World,
    access: Access,
    server: sealed::Origin,
    elsewhere: sealed::Origin,
    /// What was running whenever a request came.
    running: Arc<Mutex<Vec<(u32, String)>>>,
}

impl Forge {
    fn start() -> Self {
        sealed::enter();
        let mut world = World::new(PROJECT);
        sh(Path::new("/run"), 0, "mount -t tmpfs tmpfs /var/cache");
        world.cache = Cache::open(Path::new("/var/cache/cache")).unwrap();
        world.mirror = world.mirror_of(URL);
        let ca = Ca::generate();
        fs::write("/run/ca.pem", ca.pem()).unwrap();
        let running = Arc::new(Mutex::new(Vec::new()));
        let seen = running.clone();
        let server = sealed::Origin::https(&ca, address(10), &[HOST], move |request| {
            seen.lock().unwrap().extend(processes());
            let given = request.headers().get("authorization");
            if let Some(rest) = request.uri().to_string().strip_prefix("/moved") {
                let mut response = respond(302, "text/plain", "");
                let target = format!("https://203.0.113.11/origin{rest}");
                response.headers_mut().insert("location", target.parse().unwrap());
                response
            } else if given.is_some_and(|value| *value == format!("Basic {}", basic())) {
                backend(request)
            } else {
                respond(401, "text/plain", "")
            }
        });
        let elsewhere = sealed::Origin::https(&ca, address(11), &["203.0.113.11"], backend);
        let token = Token { host: HOST.into(), username: "robot".into(), secret: TOKEN.into() };
        let access =
            Access { token: Some(token), ca_file: Some("/run/ca.pem".into()), ..Access::default() };
        world.access = access.clone();
        Self { world, access, server, elsewhere, running }
    }

    fn without_token(&self) -> Access {
        Access { token: None, ..self.access.clone() }
    }

    fn pin(&self, url: &str, access: &Access) -> Result<CommitId> {
        self.world.mirror_of(url).pin("HEAD", access, &watch())
    }

    fn push(&self, stored: &StoredCommit, branch: &str, expected: Option<&CommitId>) -> Result<()> {
        self.world.mirror.push(stored, &branch.parse().unwrap(), expected, &self.access, &watch())
    }
}

#[test]
fn a_url_is_fetched_and_pushed_without_root_and_with_the_token_in_no_argument_or_file() {
    let forge = Forge::start();
    let world = &forge.world;
    world.checkout(OPEN);
    world.commit("echo second >README.md");
    let attempt = world.attempt(OPEN, "git fsck; echo 6 >>src/a.txt");
    let branch = world.publish(&attempt);
    assert_eq!(
        world.sh(&format!("git fsck --strict; git diff --name-only main {branch}")),
        "src/a.txt"
    );

    let running = forge.running.lock().unwrap();
    for verb in ["ls-remote", "fetch", "push", "git-remote-https"] {
        let mut uids =
            running.iter().filter(|(_, line)| line.contains(verb)).map(|&(uid, _)| uid).peekable();
        assert!(uids.peek().is_some() && uids.all(|uid| uid != 0), "{verb}");
    }
    for secret in [TOKEN, &basic()] {
        assert!(running.iter().all(|(_, line)| !line.contains(secret)));
        assert_eq!(
            sh(Path::new("/var/cache"), 0, &format!("grep -rl {secret} . || ls runnerd-git")),
            ""
        );
    }
}

#[test]
fn a_token_goes_only_to_its_own_host() {
    let forge = Forge::start();
    assert!(forge.pin("https://203.0.113.10/moved", &forge.access).is_err());
    assert_eq!(forge.elsewhere.connections(), 0, "no redirect is followed with a token");
    forge.pin("https://203.0.113.10/moved", &forge.without_token()).unwrap();
    forge.pin("https://203.0.113.11/origin", &forge.access).unwrap();
    let requests = forge.elsewhere.requests();
    assert!(requests.iter().all(|request| !request.headers().contains_key("authorization")));

    let plain = sealed::Origin::http((address(10), 80), backend);
    assert_says(forge.pin("http://203.0.113.10/origin", &forge.access), "never sent in the clear");
    assert_eq!(plain.connections(), 0);
    forge.pin("http://203.0.113.10/origin", &forge.without_token()).unwrap();
}

#[test]
fn a_missing_token_or_an_unknown_certificate_fails_at_once_and_a_token_in_the_url_is_hidden() {
    let forge = Forge::start();
    assert_says(forge.pin(URL, &Access { ca_file: None, ..forge.access.clone() }), "certificate");
    assert_eq!(forge.server.requests().len(), 0);
    assert_says(
        forge.pin(URL, &forge.without_token()),
        "could not read https://203.0.113.10/origin",
    );

    let with_token = |path| format!("https://robot:{TOKEN}@{HOST}/{path}");
    forge.pin(&with_token("origin"), &forge.without_token()).unwrap();
    let error = forge.pin(&with_token("missing"), &forge.without_token()).unwrap_err();
    let origin = Origin::parse(&with_token("origin")).unwrap();
    assert!(!format!("{error} {origin} {origin:?} {}", origin.location()).contains(TOKEN));
}

#[test]
fn a_url_gives_branches_tags_and_ids_and_a_known_commit_is_not_fetched_again() {
    let forge = Forge::start();
    let world = &forge.world;
    let short = world.sh("git tag -am note v1; git branch old; git rev-parse --short HEAD");
    let middle = world.commit("");
    world.commit("");
    for rev in ["v1", "old", &middle, &short, "main~2", "HEAD~", "HEAD"] {
        assert_eq!(world.pin(rev).as_str(), world.sh(&format!("git rev-parse '{rev}^{{commit}}'")));
    }
    assert_says(world.mirror.pin("nothing", &forge.access, &watch()), "names no commit");
    forge.running.lock().unwrap().clear();
    let head = world.pin("main");
    assert!(forge.running.lock().unwrap().iter().all(|(_, line)| !line.contains("fetch")));
    assert!(world.mirror.is_on_default_branch(&head, &forge.access, &watch()).unwrap());

    let preview = Preview::open(world.mirror.origin(), "main", &forge.access, &watch()).unwrap();
    assert_eq!((preview.commit(), preview.tracked_paths(&watch()).unwrap().len()), (&head, 5));
}

#[test]
fn a_push_to_a_url_names_the_value_that_it_expects() {
    let forge = Forge::start();
    let world = &forge.world;
    let stored = world.store(&world.attempt(OPEN, "echo >new"));
    let before = world.sh(
        "git branch taken; git branch moved $(git commit-tree -m other HEAD^{tree}); git show-ref",
    );
    let absent = world.mirror.origin().check_branch_absent(
        &"taken".parse().unwrap(),
        &forge.access,
        &watch(),
    );
    assert_says(absent, "already exists");
    for (branch, expected) in
        [("taken", None), ("moved", Some(stored.parent())), ("gone", Some(stored.parent()))]
    {
        assert_says(forge.push(&stored, branch, expected), "it was left alone");
    }
    world.sh("printf '#!/bin/sh\\necho not today >&2; exit 1' >.git/hooks/pre-receive; chmod +x .git/hooks/pre-receive");
    assert_says(forge.push(&stored, "free", None), "not today");
    assert_eq!(world.sh("rm .git/hooks/pre-receive; git show-ref"), before);

    for (branch, expected) in [("free", None), ("taken", Some(stored.parent()))].repeat(2) {
        forge.push(&stored, branch, expected).unwrap();
        assert_eq!(world.sh(&format!("git rev-parse {branch}")), stored.id().as_str());
    }
}

#[test]
fn an_ssh_address_is_reached_as_the_invoking_user_with_their_settings() {
    sealed::enter();
    let mut world = World::new(PROJECT);
    // In place of ssh, their settings run the remote command here.
    world.sh(r#"mkdir /run/home; cd /run/home; printf '#!/bin/sh\nid -u >/run/home/uid; exec sh -c "$2"' >ssh; chmod +x ssh
        printf '[core]\nsshCommand=/run/home/ssh\n[ssh]\nvariant=simple\n' >.gitconfig"#);
    world.access.user =
        Some(User { uid: OWNER, gid: OWNER, home: Some("/run/home".into()), ssh_agent: None });
    world.mirror = world.mirror_of(&format!("git@{HOST}:/run/origin"));
    let branch = world.publish(&world.attempt(OPEN, "echo >new"));
    assert_eq!(
        world.sh(&format!("git diff --name-only main {branch}; cat /run/home/uid")),
        format!("new\n{OWNER}")
    );
}

#[test]
fn every_spelling_of_a_url_is_one_repository_and_a_dangerous_one_is_refused() {
    let name = |url| Origin::parse(url).unwrap().name();
    for url in [
        "https://Git.Example.com/acme/app.git/",
        "git@git.example.com:acme/app.git",
        "ssh://git@git.example.com:22/acme/app",
    ] {
        assert_eq!(name(url), "git.example.com/acme/app");
    }
    assert_ne!(name("https://git.example.com:8443/acme/app"), "git.example.com/acme/app");
    for url in [
        "ext::sh -c true",
        "git://git.example.com/app",
        "ssh://-oProxyCommand=x/app",
        "git@git.example.com:-x",
        "https://git.example.com/acme/..%2fother",
        "https://git.example.com/app?x",
        "ssh://git:password@git.example.com/app",
    ] {
        assert_says(Origin::parse(url), "bad repository URL");
    }
}
