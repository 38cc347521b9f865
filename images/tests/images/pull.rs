//! Pulling from registries in the sealed network.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use runnerd_images::{Credentials, PullOptions, Result, Stored};
use sealed::{Ca, Layout, Origin, Registry, Request, Response, address, respond};
use tempfile::TempDir;

use crate::forged::{ARCHITECTURE, Forged, digest, for_platform};
use crate::{assert_refused, census, read, scratch, store_in};

const APP: &str = "203.0.113.2/team/app:1";

struct Puller {
    folder: TempDir,
    ca: Ca,
    options: PullOptions,
}

impl Puller {
    /// Enters the sealed network, with a login and trust in `ca`.
    fn new() -> Self {
        sealed::enter();
        let (folder, ca) = (scratch(), Ca::generate());
        let ca_file = folder.path().join("ca.pem");
        // As an editor on Windows saves it.
        fs::write(&ca_file, format!("\u{feff}{}", ca.pem().replace('\n', "\r\n"))).unwrap();
        let credentials = login(Registry::PASSWORD);
        let options = PullOptions { credentials, ca_file: Some(ca_file), ..PullOptions::default() };
        Self { folder, ca, options }
    }

    fn pull(&self, reference: &str, change: impl FnOnce(&mut PullOptions)) -> Result<Stored> {
        let mut options = self.options.clone();
        change(&mut options);
        store_in(&self.folder).pull(reference, Some("app"), &options, &mut |_| {})
    }

    fn read(&self, path: &str) -> String {
        read(&store_in(&self.folder).open("app").unwrap(), path)
    }

    fn serve(&self, n: u8, site: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Origin {
        Origin::https(&self.ca, address(n), &[&address(n).to_string()], site)
    }
}

fn login(password: &str) -> Option<Credentials> {
    Some(Credentials { username: Registry::USERNAME.into(), password: password.into() })
}

/// A repository whose every tag is an index with `/note` saying `native` for this host.
fn repository() -> impl Fn(&Request) -> Response + Send + Sync + 'static {
    let layout = Forged::new();
    layout.index(&[
        for_platform(layout.note("foreign"), "s390x", ""),
        for_platform(layout.note("native"), ARCHITECTURE, ""),
    ]);
    let index = fs::read(layout.path().join("index.json")).unwrap();
    let blobs = fs::read_dir(layout.path().join("blobs/sha256")).unwrap();
    let blobs: Vec<_> = blobs.map(|blob| fs::read(blob.unwrap().path()).unwrap()).collect();
    move |request| {
        let blob = blobs.iter().find(|blob| request.uri().path().ends_with(&digest(blob)));
        respond(200, "application/octet-stream", blob.unwrap_or(&index).clone())
    }
}

fn with_header(status: u16, name: &'static str, value: &str) -> Response {
    let mut response = respond(status, "text/plain", "");
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

fn authorization(request: &Request) -> &str {
    request.headers().get("authorization").map_or("", |value| value.to_str().unwrap())
}

fn token_challenge(realm: &str) -> Response {
    let challenge =
        format!(r#"Bearer realm="{realm}",service="a,b",scope="repository:x:pull,push""#);
    with_header(401, "www-authenticate", &challenge)
}

#[test]
fn an_open_registry_serves_by_tag_and_digest_over_plain_http_when_asked() {
    let puller = Puller::new();
    let registry = Registry::open(address(2));
    let reference = registry.push(&Layout::busybox(), "team/app:1");
    let plain = |options: &mut PullOptions| options.plain_http = true;
    assert_refused(puller.pull(&reference, |_| {}), "pass --plain-http");
    assert_refused(puller.pull(&format!("{reference}0"), plain), "404 Not Found; check the name");
    assert_eq!(census(&puller.folder), [0; 3]);

    let stored = puller.pull(&reference, plain).unwrap();
    assert_eq!(puller.read("/etc/motd"), "busybox\n");
    let pinned = format!("{reference}@{}", stored.digest);
    let options = PullOptions { plain_http: true, ..PullOptions::default() };
    let mut layers_read = false;
    let again = store_in(&puller.folder).pull(&pinned, None, &options, &mut |_| layers_read = true);
    assert_eq!(again.map(|again| (again.name, again.digest)).unwrap(), (pinned, stored.digest));
    assert!(!layers_read);
}

#[test]
fn a_private_registry_needs_its_authority_and_the_password() {
    let puller = Puller::new();
    let registry = Registry::private(address(2), &puller.ca);
    let reference = registry.push(&Layout::busybox(), "team/app:1");
    assert_refused(puller.pull(&reference, |o| o.ca_file = None), "set egress.ca_file");
    assert_refused(
        puller.pull(&reference, |o| o.ca_file = Some("/dev/null".into())),
        "no certificate",
    );
    assert_refused(puller.pull(&reference, |o| o.credentials = None), "--password-file");
    assert_refused(puller.pull(&reference, |o| o.credentials = login("wrong")), "the password");
    puller.pull(&reference, |_| {}).unwrap();
    assert_eq!(puller.read("/etc/motd"), "busybox\n");
    assert!(!format!("{:?}", puller.options).contains(Registry::PASSWORD));
}

#[test]
fn tokens_are_fetched_for_pulling_alone_and_renewed_when_they_expire() {
    let puller = Puller::new();
    let current = Arc::new(AtomicUsize::new(0));
    let issued = current.clone();
    let tokens = puller.serve(3, move |_| {
        let token = issued.load(Ordering::SeqCst);
        respond(200, "application/json", format!(r#"{{"access_token": "{token}"}}"#))
    });
    let repository = repository();
    puller.serve(2, move |request| {
        if authorization(request) != format!("Bearer {}", current.load(Ordering::SeqCst)) {
            return token_challenge("https://203.0.113.3/token");
        }
        current.fetch_add(1, Ordering::SeqCst);
        repository(request)
    });
    puller.pull(APP, |_| {}).unwrap();
    assert_eq!(puller.read("/note"), "native");
    let asked = tokens.requests();
    assert_eq!(asked.len(), 4, "index, manifest, configuration and layer");
    assert_eq!(asked[0].uri().query(), Some("service=a%2Cb&scope=repository%3Ateam%2Fapp%3Apull"));
    assert!(authorization(&asked[0]).starts_with("Basic "));

    puller.pull(APP, |options| options.credentials = None).unwrap();
    assert_eq!(authorization(tokens.requests().last().unwrap()), "");
}

#[test]
fn a_redirect_carries_the_login_only_within_the_registry() {
    let puller = Puller::new();
    let storage = puller.serve(3, repository());
    puller.serve(2, |request| match request.uri().path() {
        _ if authorization(request).is_empty() => with_header(401, "www-authenticate", "Basic"),
        path if path.starts_with("/v2/") => with_header(307, "location", &format!("/moved{path}")),
        path => with_header(307, "location", &format!("https://203.0.113.3{path}")),
    });
    puller.pull(APP, |_| {}).unwrap();
    assert_eq!(storage.requests().iter().map(authorization).collect::<Vec<_>>(), [""; 4]);
}

#[test]
fn a_registry_cannot_lead_the_login_astray() {
    let puller = Puller::new();
    let plain = Origin::http((address(4), 80), repository());
    let storage = puller.serve(3, |_| token_challenge("https://203.0.113.3/token"));
    puller.serve(2, |request| match request.uri().path().rsplit('/').next().unwrap() {
        "plain-realm" => token_challenge("http://203.0.113.4/token"),
        "plain-storage" => with_header(302, "location", "http://203.0.113.4/"),
        "nosy-storage" => with_header(302, "location", "https://203.0.113.3/"),
        _ => with_header(302, "location", "circle"),
    });
    for (tag, words) in [
        ("plain-realm", "not https"),
        ("plain-storage", "not https"),
        ("nosy-storage", "203.0.113.3 answered 401"),
        ("circle", "limit of 5 redirects"),
    ] {
        assert_refused(puller.pull(&format!("203.0.113.2/app:{tag}"), |_| {}), words);
    }
    assert_eq!(plain.connections(), 0);
    assert_eq!(storage.requests().iter().map(authorization).collect::<Vec<_>>(), [""]);
}

#[test]
fn a_pinned_digest_refuses_any_other_manifest() {
    let puller = Puller::new();
    puller.serve(2, repository());
    assert_refused(puller.pull(&format!("{APP}@{}", digest(b"")), |_| {}), "damaged or altered");
    puller.pull(APP, |_| {}).unwrap();
}

#[test]
fn a_proxy_carries_the_pull() {
    let puller = Puller::new();
    let registry = Origin::https(&puller.ca, address(2), &["registry.example.test"], repository());
    let (asked, heard) = mpsc::channel();
    let proxy = sealed::listen((address(3), 3128), move |mut client| {
        let mut from_client = BufReader::new(client.try_clone().unwrap());
        let lines = from_client.by_ref().lines().map(io::Result::unwrap);
        asked.send(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>()).unwrap();
        let mut server = TcpStream::connect(registry.address()).unwrap();
        let mut to_server = server.try_clone().unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        thread::spawn(move || io::copy(&mut from_client, &mut to_server));
        let _ = io::copy(&mut server, &mut client);
    });
    let reference = "registry.example.test/app";
    puller.pull(reference, |options| options.proxy = Some(format!("http://{proxy}"))).unwrap();
    assert_eq!(heard.recv().unwrap()[0], "CONNECT registry.example.test:443 HTTP/1.1");
    assert_eq!(puller.read("/note"), "native");
}

#[test]
fn a_registry_on_loopback_is_reached_without_the_proxy() {
    let puller = Puller::new();
    let registry = Origin::http(([127, 0, 0, 1], 0), repository());
    let proxy = Origin::http((address(3), 3128), |_| respond(403, "text/plain", ""));
    let options = |options: &mut PullOptions| {
        options.plain_http = true;
        options.proxy = Some(format!("http://{}", proxy.address()));
    };
    puller.pull(&format!("{}/app", registry.address()), options).unwrap();
    assert_eq!((puller.read("/note"), proxy.connections()), ("native".into(), 0));
}
