//! Starting Podman's Docker API.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::mounts::{NewRoot, Step};
use crate::{AGENT_ADDRESS, HOST, KEPT, SOCKET, STATE, STORAGE, Settings, hooks, offered};

/// The store that the offered images make.
const OFFERED: &str = "/run/offered";
const AUTHORITIES: &str = "/etc/containers/authorities";

/// Returns when the engine answers. It goes on running after this process.
pub fn start_engine() -> io::Result<u8> {
    if answers() {
        return Ok(0);
    }
    let settings = Settings::read()?;
    enter_root(&settings)?;
    offered::write_store(Path::new(OFFERED), &settings).step("list the offered images")?;
    route_to_agent(&settings)?;

    let path = format!("{STATE}/engine.log");
    let log = File::create(&path).step("make the engine's log")?;
    let mut podman = Command::new("podman");
    podman.args(["system", "service", "--time=0", &format!("unix://{SOCKET}")]);
    podman.env("SSL_CERT_DIR", format!("{AUTHORITIES}:/etc/ssl/certs"));
    let mut podman = podman.stdout(log.try_clone()?).stderr(log).spawn().step("run podman")?;
    while !answers() {
        if let Some(status) = podman.try_wait()? {
            return Err(io::Error::other(format!(
                "podman: {status}: {}",
                fs::read_to_string(path)?
            )));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(0)
}

fn answers() -> bool {
    let ping = |mut socket: UnixStream| {
        let mut status = [0; 12];
        socket.write_all(b"GET /_ping HTTP/1.0\r\n\r\n")?;
        socket.read_exact(&mut status).map(|()| status.ends_with(b"200"))
    };
    UnixStream::connect(SOCKET).and_then(ping).unwrap_or(false)
}

/// The host's programs, the agent's folders, and the engine's own `/run`, `/var` and settings.
fn enter_root(settings: &Settings) -> io::Result<()> {
    let root = NewRoot::new(STATE)?;
    let root = root.emptied("root")?;
    for name in fs::read_dir(HOST)?.map(|entry| entry.map(|entry| entry.file_name())) {
        let name = name?;
        if !["etc", "run", "sys", "var"].iter().any(|own| name == *own) {
            root.show(&Path::new(HOST).join(&name), name.as_ref())?;
        }
    }
    for (path, text) in files(settings) {
        let path = root.path("/run/etc").join(path);
        fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| fs::write(&path, text))?;
    }
    root.mount(
        "overlay",
        "/etc",
        &format!("lowerdir={}:{HOST}/etc", root.path("/run/etc").display()),
    )?;
    root.keep(&["/proc", "/dev", "/run/runnerd"])?;
    root.mount("cgroup2", "/sys/fs/cgroup", "")?;
    root.keep(&settings.shared)?;
    root.enter()?;
    fs::create_dir_all("/var/lib")?;
    symlink("/run", "/var/run")?;
    symlink(SOCKET, "/run/docker.sock")
}

/// What goes over the host's `/etc`.
fn files(settings: &Settings) -> Vec<(&'static str, String)> {
    let containers = include_str!("containers.conf")
        .replace("{agent}", &AGENT_ADDRESS.to_string())
        .replace("{state}", STATE);
    let kept = Path::new(KEPT).join("overlay-images/images.json").exists().then_some(KEPT);
    let stores = json!(kept.into_iter().chain([OFFERED]).collect::<Vec<_>>());
    let storage = format!(
        "[storage]\ndriver = 'overlay'\ngraphroot = '{STORAGE}'\nrunroot = '/run/storage'\n\
         [storage.options]\nadditionalimagestores = {stores}\n"
    );
    let policy = json!({ "default": [{ "type": "insecureAcceptAnything" }] });
    vec![
        ("containers/containers.conf", containers),
        ("containers/storage.conf", storage),
        // What Docker does.
        ("containers/policy.json", policy.to_string()),
        ("containers/registries.conf", "unqualified-search-registries = ['docker.io']\n".into()),
        ("containers/hooks/owners.json", hooks::definition(&settings.hook)),
        ("containers/authorities/extra.pem", settings.authorities.clone()),
        ("resolv.conf", format!("nameserver {AGENT_ADDRESS}\n")),
        ("hosts", format!("127.0.0.1 localhost\n{AGENT_ADDRESS} host.docker.internal\n")),
    ]
}

/// Lets containers reach the agent's loopback and its resolver. The network outlives a phase, so
/// this also drops the rules of an earlier engine.
fn route_to_agent(settings: &Settings) -> io::Result<()> {
    fs::write("/proc/sys/net/ipv4/conf/all/route_localnet", "1").step("route to loopback")?;
    let mut rules = "*filter\nCOMMIT\n*nat\n".to_owned();
    for chain in ["PREROUTING", "OUTPUT"] {
        let rule = format!("-A {chain} -d {AGENT_ADDRESS}");
        for protocol in ["udp", "tcp"] {
            let resolver = settings.name_server;
            rules +=
                &format!("{rule} -p {protocol} --dport 53 -j DNAT --to-destination {resolver}\n");
        }
        rules += &format!("{rule} -j DNAT --to-destination 127.0.0.1\n");
    }
    let mut restore = Command::new("iptables-restore");
    let mut restore = restore.stdin(Stdio::piped()).spawn().step("run iptables-restore")?;
    restore.stdin.take().iter().try_for_each(|mut input| writeln!(input, "{rules}COMMIT"))?;
    restore.wait()?.success().then_some(()).ok_or("iptables failed").step("set up the network")
}
