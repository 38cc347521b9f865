//! The real monitor, with the test in the place of a hostile supervisor.

mod confinement;
mod files;
mod repositories;

use std::fs::{self, File, Permissions};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Child;

use harness::{Host, binary, clean};
use monitor::request::{Id, Request};
use monitor::{Bounds, NamedCommand};
use sandbox::{Limits, channel};
use serde_json::Value;

const SECRET: &str = "for root alone";

/// Its host has a state directory, and a folder `closed` that only root can enter.
struct Monitor {
    host: Host,
    process: Child,
    control: UnixStream,
    connection: UnixStream,
}

fn named_command() -> NamedCommand {
    let arguments = vec!["-c".into(), "echo $RUNNERD_REPOSITORY".into()];
    NamedCommand { program: "sh".into(), arguments, folder: None, interactive: false }
}

impl Monitor {
    fn start() -> Self {
        let host = Host::new();
        for name in ["closed/secret", "closed/key", "closed/shown/file", "state/disks/image"] {
            host.write(name, SECRET);
        }
        for folder in ["closed", "state"] {
            fs::set_permissions(host.path(folder), Permissions::from_mode(0o700)).unwrap();
        }
        let mut bounds = Bounds {
            files: vec![host.path("closed/key").into()],
            repositories: ["repos", "state"].map(|name| host.path(name).into()).into(),
            commands: vec![named_command()],
            socket: Some((host.path("api.sock"), None)),
            output: Some(host.path("out").into()),
            cgroups: Some(monitor_client::find_cgroups().unwrap()),
            ..Bounds::default()
        };
        (bounds.sources.state, bounds.sources.named) =
            (host.path("state"), vec![host.path("closed/shown")]);
        // The supervisor could put a link at each of these.
        for path in [host.path("state/key"), host.path("open/later")] {
            bounds.files.push(path.clone().into());
            bounds.sources.named.push(path);
        }
        fs::create_dir(host.path("open")).unwrap();
        fs::set_permissions(host.path("open"), Permissions::from_mode(0o1777)).unwrap();
        bounds.fix_paths();
        let (control, theirs) = UnixStream::pair().unwrap();
        let process =
            clean(binary()).arg("__monitor").stdout(OwnedFd::from(theirs)).spawn().unwrap();
        channel::send(&control, &bounds, &[]).unwrap();
        let (connection, theirs) = UnixStream::pair().unwrap();
        channel::send(&control, &(), &[theirs.as_fd()]).unwrap();
        Self { host, process, control, connection }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.host.path(name)
    }

    fn open(&self, name: &str) -> File {
        File::open(self.path(name)).unwrap()
    }

    fn send(&self, request: &Request, passed: &[BorrowedFd]) -> (Value, Vec<OwnedFd>) {
        channel::send(&self.connection, request, passed).unwrap();
        channel::receive(&self.connection).unwrap()
    }

    #[track_caller]
    fn grants(&self, request: Request, passed: &[BorrowedFd]) -> (Value, Vec<OwnedFd>) {
        let (mut answer, descriptors) = self.send(&request, passed);
        assert!(answer.get("Ok").is_some(), "{answer}");
        (answer["Ok"].take(), descriptors)
    }

    /// The error must hold `words`, which for one of the kernel's is its number.
    #[track_caller]
    fn denies(&self, request: Request, passed: &[BorrowedFd], words: &str) {
        let (answer, descriptors) = self.send(&request, passed);
        assert!(answer["Err"].to_string().contains(words), "{answer}");
        assert!(descriptors.is_empty());
    }

    #[track_caller]
    fn make(&self, request: Request) -> Id {
        self.grants(request, &[]).0.as_u64().unwrap()
    }

    fn group(&self) -> Id {
        self.make(Request::Group {
            has_wide_ids: false,
            limits: Limits { memory: 64 << 20, pids: 16, cpus: 1.0 },
            roles: vec![],
        })
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.control.shutdown(std::net::Shutdown::Both).unwrap();
        let status = self.process.wait().unwrap();
        if !std::thread::panicking() {
            assert!(status.success());
            assert_eq!(fs::read_to_string(self.path("closed/secret")).unwrap(), SECRET);
            assert_eq!(fs::read_dir(self.path("closed")).unwrap().count(), 3);
        }
    }
}

const REFUSES: &str = "the monitor refuses";
/// How an answer spells the kernel's ELOOP, EACCES and EEXIST.
const LINK: &str = r#"{"System":40}"#;
const DENIED: &str = r#"{"System":13}"#;
const EXISTS: &str = r#"{"System":17}"#;

#[test]
fn what_is_no_request_ends_its_connection_and_not_the_monitor() {
    use std::io::{Read, Write};
    let monitor = Monitor::start();
    let unknown = [&14usize.to_ne_bytes()[..], br#"{"Shell":"id"}"#].concat();
    for garbage in [&usize::MAX.to_ne_bytes()[..], &unknown] {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        channel::send(&monitor.control, &(), &[theirs.as_fd()]).unwrap();
        drop(theirs);
        ours.write_all(garbage).unwrap();
        assert_eq!(ours.read(&mut [0]).unwrap(), 0);
    }
    monitor.make(Request::Network(None));
}
