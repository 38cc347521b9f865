//! Requests for repositories, which here are root's.

use std::fs::{self, Permissions};
use std::os::fd::AsFd;
use std::os::unix::fs::{PermissionsExt, symlink};

use harness::{Repo, clean, finish, wait_for};
use monitor::User;
use monitor::git::Operation;
use monitor::request::{Connection, Part, Place, RepositoryId, Request, Want};

use crate::{DENIED, Monitor, REFUSES};

impl Monitor {
    /// Runs a script as root in the host's folder.
    fn sh(&self, script: &str) {
        finish(clean("sh").args(["-ec", script]).current_dir(self.path(""))).exits(0);
    }

    fn at(&self, name: &str) -> RepositoryId {
        RepositoryId::At(self.path(name).into())
    }

    fn git(&self, name: &str, operation: Operation, operands: &[&str]) -> Request {
        let operands = operands.iter().map(Into::into).collect();
        Request::Git { repository: self.at(name), operation, operands, connection: None }
    }
}

fn look(repository: RepositoryId, part: Part, path: &str) -> Request {
    Request::Look {
        place: Place::Repository(repository, part),
        path: path.into(),
        want: Want::Nothing,
    }
}

#[test]
fn a_repository_that_nobody_named_is_refused_by_whatever_path() {
    let monitor = Monitor::start();
    monitor.sh(
        "for name in other state/made repos/own repos/of-an-agent; do git init -q $name; done
         chown -R 1879048192 repos/of-an-agent
         ln -s ../other repos/link; mkdir repos/pointer; echo 'gitdir: ../../other/.git' >repos/pointer/.git
         git init -q repos/sharing; echo ../../../other/.git >repos/sharing/.git/commondir",
    );
    monitor.grants(Request::FindRepository(monitor.path("repos/own").into()), &[]);
    let null = monitor.open("/dev/null");
    for name in [
        "other",
        "absent",
        "repos/../other",
        "repos/link",
        "repos/pointer",
        "repos/sharing",
        "repos/of-an-agent",
        "state/made",
    ] {
        monitor.denies(Request::FindRepository(monitor.path(name).into()), &[], REFUSES);
        monitor.denies(look(monitor.at(name), Part::GitDir, "config"), &[], REFUSES);
        monitor.denies(monitor.git(name, Operation::ListRefs, &[]), &[null.as_fd(); 3], REFUSES);
        let put = Request::Put { repository: monitor.at(name), path: "lfs/objects/ab".into() };
        monitor.denies(put, &[null.as_fd()], REFUSES);
    }
    monitor.denies(
        look(RepositoryId::Staging(monitor.group()), Part::GitDir, "config"),
        &[],
        REFUSES,
    );
}

#[test]
fn in_a_named_repository_nothing_is_written_or_run_but_objects_and_branches() {
    let monitor = Monitor::start();
    monitor.sh("git init -q repos/own; echo >repos/own/private");
    let (own, null) = (|| monitor.at("repos/own"), monitor.open("/dev/null"));
    for path in ["config", "hooks/pre-commit", "packed-refs", "lfs/objects/../../config"] {
        monitor.denies(
            Request::Put { repository: own(), path: path.into() },
            &[null.as_fd()],
            REFUSES,
        );
    }
    let in_repository = || Place::Repository(own(), Part::GitDir);
    monitor.denies(Request::Write { place: in_repository(), files: vec![] }, &[], REFUSES);
    let link =
        Request::Link { place: in_repository(), folder: b"objects/pack".into(), files: vec![] };
    monitor.denies(link, &[], REFUSES);
    for path in ["private", ".jern/../private"] {
        fs::create_dir_all(monitor.path("repos/own/.jern")).unwrap();
        monitor.denies(look(own(), Part::WorkTree, path), &[], REFUSES);
    }
    monitor.denies(look(own(), Part::GitDir, "../../../closed/secret"), &[], REFUSES);

    let made = monitor.path("closed/made").display().to_string();
    let streams = [null.as_fd(); 3];
    for (operation, operand) in [
        (Operation::Pack, &*made),
        (Operation::UpstreamUrl, "x"),
        (Operation::Fetch, "/"),
        (Operation::PushLfs, "x"),
    ] {
        monitor.denies(monitor.git("repos/own", operation, &[operand]), &streams, REFUSES);
    }
    let (repository, connection) = (own(), Some(Connection::default()));
    let connected =
        Request::Git { repository, operation: Operation::ListRefs, operands: vec![], connection };
    monitor.denies(connected, &streams, REFUSES);
    // An operand stays one, and git refuses a branch that leads out of `refs`.
    let config = fs::read(monitor.path("repos/own/.git/config")).unwrap();
    for (operation, operand) in [
        (Operation::ListTree, format!("--output={made}")),
        (Operation::UpdateBranch("../../config".into()), "0".repeat(40)),
    ] {
        let git = monitor.grants(monitor.git("repos/own", operation, &[&operand]), &streams).0;
        let status = || monitor.grants(Request::Status(git.as_u64().unwrap()), &[]).0.as_i64();
        assert_ne!(wait_for("git", status), 0);
    }
    assert_eq!(fs::read(monitor.path("repos/own/.git/config")).unwrap(), config);
}

#[test]
fn a_work_tree_is_neither_listed_nor_read_unless_the_command_asks_for_that() {
    let monitor = Monitor::start();
    let (repo, null) = (monitor.host.project("{}"), monitor.open("/dev/null"));
    for operation in [Operation::ListFilters, Operation::Status(Vec::new())] {
        monitor.denies(monitor.git(repo.arg(), operation, &[]), &[null.as_fd(); 3], REFUSES);
    }
    monitor.denies(look(monitor.at(repo.arg()), Part::WorkTree, "README.md"), &[], REFUSES);
}

#[test]
fn a_users_repository_is_read_with_that_users_rights() {
    let monitor = Monitor::start();
    let repo: Repo = monitor.host.project("{}");
    monitor
        .sh(&format!("cd {}; chown -R 4242 .; echo >.git/roots; chmod 600 .git/roots", repo.arg()));
    symlink(monitor.path("closed"), repo.path().join(".git/link")).unwrap();
    let read = |path| look(monitor.at(repo.arg()), Part::GitDir, path);
    assert_eq!(monitor.grants(read("HEAD"), &[]).1.len(), 1);
    monitor.denies(read("roots"), &[], DENIED);
    assert_eq!(monitor.grants(read("link/secret"), &[]).0, "Other");
}

#[test]
fn git_reaches_a_url_as_nobody_but_the_caller_and_gets_no_program_from_the_state() {
    let monitor = Monitor::start();
    let stage = |user| Request::Stage { sha256: false, user, anonymous: false };
    monitor.denies(stage(Some(User::with_uid(4242, 4242))), &[], REFUSES);
    let (staged, _) = monitor.grants(stage(Some(User::with_uid(0, 0))), &[]);
    let folder = std::path::Path::new(staged[1].as_str().unwrap());
    assert_ne!(std::os::unix::fs::MetadataExt::uid(&folder.metadata().unwrap()), 0);

    let staging = || RepositoryId::Staging(staged[0].as_u64().unwrap());
    let put = Request::Put { repository: staging(), path: "config".into() };
    monitor.denies(put, &[monitor.open("/dev/null").as_fd()], REFUSES);
    let pack = monitor.host.write("state/cache/pack", "");
    let link = |folder: &str| Request::Link {
        place: Place::Repository(staging(), Part::GitDir),
        folder: folder.into(),
        files: vec![pack.clone().into()],
    };
    fs::set_permissions(&pack, Permissions::from_mode(0o4555)).unwrap();
    monitor.denies(link("objects/pack"), &[], REFUSES);
    fs::set_permissions(&pack, Permissions::from_mode(0o444)).unwrap();
    monitor.denies(link(""), &[], REFUSES);
    monitor.grants(link("objects/pack"), &[]);
    monitor.grants(Request::Release(staged[0].as_u64().unwrap()), &[]);
    assert!(!folder.exists());
}

#[test]
fn git_keeps_its_staging_repository_gains_no_right_and_takes_no_setting_from_a_url() {
    let monitor = Monitor::start();
    let (staged, _) =
        monitor.grants(Request::Stage { sha256: false, user: None, anonymous: false }, &[]);
    let (id, folder) = (staged[0].as_u64().unwrap(), staged[1].as_str().unwrap());
    let git = |operation, connection| Request::Git {
        repository: RepositoryId::Staging(id),
        operation,
        operands: vec![],
        connection,
    };
    let ((input, _still_open), null) = (std::io::pipe().unwrap(), monitor.open("/dev/null"));
    let streams = [input.as_fd(), null.as_fd(), null.as_fd()];
    let fine =
        Connection { location: "https://git.example.com/app".into(), ..Connection::default() };
    for connection in [
        Connection {
            lfs_url: Some("https://x\nlfs.standalonetransferagent=a".into()),
            ..fine.clone()
        },
        Connection { proxy: Some("x\ncore.askpass=id".into()), ..fine.clone() },
        Connection { lfs_url: Some("file:///srv/git/other".into()), ..fine.clone() },
        Connection { location: "/srv/git/other".into(), ..fine.clone() },
    ] {
        monitor.denies(git(Operation::FetchLfs, Some(connection)), &streams, REFUSES);
    }

    let waiting = monitor.grants(git(Operation::Resolve, None), &streams).0.as_u64().unwrap();
    let pid = harness::playing(monitor.process.id(), "cat-file")[0];
    assert!(fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("NoNewPrivs:\t1"));
    monitor.grants(Request::Release(id), &[]);
    assert!(fs::exists(folder).unwrap());
    monitor.grants(Request::Release(waiting), &[]);
    assert!(!fs::exists(folder).unwrap() && !harness::is_alive(pid));
}
