//! Requests for groups, networks, disks and processes.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use harness::{cgroups_of, is_alive, playing, wait_for};
use monitor::Endpoint;
use monitor::request::{Folder, Id, Request};
use sandbox::protocol::Built;
use sandbox::{Layer, Mount, Overlay, Role, channel};

use crate::{Monitor, REFUSES};

impl Monitor {
    /// A request for a sandbox with these mounts, on a disk that has the folder `own`.
    pub(crate) fn sandbox(&self, mounts: Vec<Mount>) -> Request {
        let (group, disk) = (self.group(), self.make(Request::Disk { bytes: 16 << 20 }));
        self.grants(Request::Folder { disk, group, name: "own".into(), kind: Folder::Agent }, &[]);
        let network = Some(self.make(Request::Network(None)));
        Request::Start {
            access: sandbox::Access::Usual,
            role: Role::Init,
            group,
            network,
            disk: Some(disk),
            reads_for: None,
            mounts,
        }
    }

    /// What a jail says of being built, which the monitor does not wait for.
    fn builds(&self, jail: Request, passed: &[BorrowedFd]) -> Result<(), String> {
        let control = UnixStream::from(self.grants(jail, passed).1.remove(0));
        channel::receive::<Built>(&control).unwrap().0.map_err(|error| error.to_string())
    }

    fn jail(&self, role: Role, mounts: Vec<Mount>) -> Request {
        Request::Start {
            access: sandbox::Access::Usual,
            role,
            group: self.group(),
            network: None,
            disk: None,
            reads_for: None,
            mounts,
        }
    }
}

#[test]
fn an_id_of_nothing_or_of_another_kind_is_refused_in_every_request() {
    let monitor = Monitor::start();
    let (group, disk) = (monitor.group(), monitor.make(Request::Disk { bytes: 16 << 20 }));
    let released = monitor.group();
    monitor.grants(Request::Release(released), &[]);
    let socket = Request::ListenOnSocket { path: monitor.path("api.sock"), group: None };
    for id in [released, Id::MAX, monitor.make(socket)] {
        let start = |group, network, disk, reads_for| Request::Start {
            access: sandbox::Access::Usual,
            role: Role::Gate,
            group,
            network,
            disk,
            reads_for,
            mounts: vec![],
        };
        for request in [
            Request::Usage(id),
            Request::Freeze(id),
            Request::Network(Some(id)),
            Request::Kill(id),
            Request::Status(id),
            Request::Create { output: id, name: "new".into() },
            Request::Sockets { network: id, endpoints: vec![Endpoint::Connect(22)] },
            Request::Folder { disk: id, group, name: "new".into(), kind: Folder::Agent },
            Request::Folder { disk, group: id, name: "new".into(), kind: Folder::Agent },
            start(id, None, None, None),
            start(group, Some(id), None, None),
            start(group, None, Some(id), None),
            start(group, None, None, Some(id)),
        ] {
            monitor.denies(request, &[], REFUSES);
        }
        let redirect = Request::Redirect { network: id, from: "127.0.0.1:443".parse().unwrap() };
        monitor.denies(redirect, &[monitor.control.as_fd()], REFUSES);
    }
    monitor.denies(Request::Release(released), &[], REFUSES);
    for name in ["../up", "a/b", ".", "own.work"] {
        monitor.denies(
            Request::Folder { disk, group, name: name.into(), kind: Folder::Agent },
            &[],
            REFUSES,
        );
    }
}

#[test]
fn a_mount_shows_only_what_is_public_named_or_in_the_state_directory() {
    let monitor = Monitor::start();
    monitor.host.write("state/cache/file", "");
    symlink(monitor.path("closed"), monitor.path("state/images")).unwrap();
    symlink(monitor.path("closed/secret"), monitor.path("public-link")).unwrap();
    let show = |source| vec![Mount::ReadOnly { source, at: "/shown".into() }];
    for allowed in ["share", "closed/shown", "state/cache"] {
        monitor.grants(monitor.sandbox(show(monitor.path(allowed))), &[]);
    }
    let through_proc =
        format!("/proc/{}/root{}", monitor.process.id(), monitor.path("closed/secret").display());
    for source in [
        "closed/secret",
        "closed/shown/../secret",
        "public-link",
        "state",
        "state/disks",
        "state/images",
        "state/images/secret",
        "state/cache/../../closed",
        "share/../state/cache",
        &through_proc,
    ] {
        monitor.denies(monitor.sandbox(show(monitor.path(source))), &[], "cannot show");
    }
    monitor.denies(monitor.sandbox(show("disk".into())), &[], "not an absolute path");

    // With its owners mapped, a folder's files would be a jail's own.
    let shared = |name| vec![Mount::Shared { folder: monitor.path(name), writable: true }];
    monitor.builds(monitor.jail(Role::Checkout, shared("state/cache")), &[]).unwrap();
    monitor.denies(monitor.jail(Role::Broker, shared("state/cache")), &[], "only a jail");
    monitor.denies(monitor.sandbox(shared("state/cache")), &[], "only a jail");
    for name in ["share", "closed/shown", "state", "state/.", "state/disks", "state/images"] {
        let refusal = monitor.builds(monitor.jail(Role::Checkout, shared(name)), &[]).unwrap_err();
        assert!(refusal.contains("cannot show"), "{refusal}");
        let overlay =
            Overlay { lower: vec![Layer::Shared(monitor.path(name))], upper: Some("own".into()) };
        monitor.denies(monitor.sandbox(vec![Mount::Overlay { overlay, at: None }]), &[], "overlay");
    }
    for folder in [monitor.path("closed"), "..".into(), "own/../..".into(), "".into()] {
        let lower = vec![Layer::Shared(monitor.path("state/cache"))];
        for mount in [
            Mount::Overlay { overlay: Overlay { lower, upper: Some(folder.clone()) }, at: None },
            Mount::Scratch { folder, at: "/own".into() },
        ] {
            monitor.denies(monitor.sandbox(vec![mount]), &[], "no folder at the top");
        }
    }
}

#[test]
fn nothing_is_made_on_the_host_through_a_descriptor_or_a_link_of_proc() {
    let monitor = Monitor::start();
    let (closed, pid) = (monitor.open("closed"), monitor.process.id());
    let file = |at: String| Mount::File { at: at.into(), text: "made".into(), mode: 0o4755 };
    for number in 3..12 {
        let mounts = vec![file(format!("/proc/self/fd/{number}/made"))];
        let refusal =
            monitor.builds(monitor.jail(Role::Gate, mounts), &[closed.as_fd()]).unwrap_err();
        assert!(refusal.contains("cannot make"), "{refusal}");
    }
    let hosts = Mount::ReadOnly { source: "/proc".into(), at: "/host".into() };
    let through_root = format!("/host/{pid}/root{}/made", monitor.path("closed").display());
    let through_descriptor = format!("/host/{}/fd/{}/made", std::process::id(), closed.as_raw_fd());
    for at in [through_root, through_descriptor] {
        let link = Mount::Link { at: "/link".into(), to: at.clone().into() };
        let onto_link = Mount::ReadOnly { source: "/etc/passwd".into(), at: "/link".into() };
        for mounts in [vec![hosts.clone(), file(at)], vec![hosts.clone(), link, onto_link]] {
            monitor.denies(monitor.sandbox(mounts), &[], "cannot make");
        }
    }
    // The init writes to a file there while it is still root.
    let over_proc = Mount::Scratch { folder: "own".into(), at: "/proc/sys/user".into() };
    let decoy = file("/proc/sys/user/max_user_namespaces".into());
    monitor.denies(monitor.sandbox(vec![over_proc, decoy]), &[], "limit nested namespaces");
    monitor.denies(monitor.sandbox(vec![]), &[closed.as_fd()], "an engine needs a wide range");
    monitor.denies(monitor.jail(Role::Init, vec![]), &[], "needs a network");
}

#[test]
fn a_process_keeps_its_limits_whatever_is_released_and_goes_with_the_supervisor_even_frozen() {
    let monitor = Monitor::start();
    let start = monitor.sandbox(vec![]);
    let Request::Start { group, disk: Some(disk), .. } = start else { unreachable!() };
    let (_, _control) = monitor.grants(start, &[]);
    let init = playing(monitor.process.id(), "__init")[0];
    let cgroups = cgroups_of(init);
    monitor.make(Request::Freeze(group));
    for id in [group, disk] {
        monitor.grants(Request::Release(id), &[]);
    }
    assert!(cgroups.iter().all(|folder| folder.exists()) && is_alive(init));
    assert_eq!(monitor.host.loop_devices(), 1);

    monitor.control.shutdown(std::net::Shutdown::Write).unwrap();
    wait_for("the monitor's end", || (!is_alive(monitor.process.id())).then_some(()));
    assert!(!is_alive(init) && !cgroups.iter().any(|folder| folder.exists()));
    wait_for("the loop device", || (monitor.host.loop_devices() == 0).then_some(()));
}

#[test]
fn a_socket_is_never_one_of_the_hosts_network() {
    let monitor = Monitor::start();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let network = monitor.make(Request::Network(None));
    let sockets = |endpoint| Request::Sockets { network, endpoints: vec![endpoint] };
    monitor.denies(sockets(Endpoint::Connect(address.port())), &[], r#"{"System":111}"#);
    monitor.grants(sockets(Endpoint::Tcp(address)), &[]);

    let from = "127.0.0.1:443".parse().unwrap();
    let no_socket = File::open(monitor.path("closed/secret")).unwrap();
    monitor.denies(Request::Redirect { network, from }, &[no_socket.as_fd()], "sk_lookup");
    monitor.denies(Request::Redirect { network, from }, &[], REFUSES);
    monitor.denies(Request::ListenOnPort("127.0.0.1:22".parse().unwrap()), &[], REFUSES);
    for (path, group) in [("closed/api.sock", None), ("api.sock", Some("0".into()))] {
        monitor.denies(Request::ListenOnSocket { path: monitor.path(path), group }, &[], REFUSES);
    }
    assert!(!fs::exists(monitor.path("api.sock")).unwrap());
}

#[test]
fn a_listener_takes_a_burst_of_clients_before_any_is_accepted() {
    sealed::enter();
    let listener = TcpListener::from(Endpoint::Tcp("127.0.0.1:0".parse().unwrap()).open().unwrap());
    let address = listener.local_addr().unwrap();
    let connect = |_| TcpStream::connect_timeout(&address, Duration::from_secs(5)).ok();
    assert_eq!((0..600).map_while(connect).collect::<Vec<_>>().len(), 600);
}

#[test]
fn an_engine_gets_no_ids_but_those_of_its_own_sandbox() {
    let monitor = Monitor::start();
    let limits = sandbox::Limits { memory: 64 << 20, pids: 16, cpus: 1.0 };
    let wide = || monitor.make(Request::Group { limits, roles: vec![], has_wide_ids: true });
    let (ours, theirs, (socket, _ours)) = (wide(), wide(), UnixStream::pair().unwrap());
    monitor.denies(Request::Network(Some(monitor.group())), &[], "needs a wide range");
    let start = |engine| Request::Start {
        role: Role::Init,
        group: ours,
        network: Some(monitor.make(Request::Network(engine))),
        disk: None,
        reads_for: None,
        mounts: vec![],
        access: sandbox::Access::Usual,
    };
    for engine in [None, Some(theirs)] {
        monitor.denies(start(engine), &[socket.as_fd()], "none with these ids");
    }
    monitor.denies(start(Some(ours)), &[socket.as_fd(), socket.as_fd()], "only a socket");
    monitor.grants(start(Some(ours)), &[socket.as_fd()]);
}
