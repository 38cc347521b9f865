//! Requests for files and commands.

use std::fs::{self, File, Permissions};
use std::io::read_to_string;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use monitor::NamedCommand;
use monitor::request::{Folder, NewFile, Place, Request, Want};

use crate::{EXISTS, LINK, Monitor, REFUSES, SECRET, named_command};

fn new_file(path: &str) -> Vec<NewFile> {
    vec![NewFile { path: path.into(), content: Some(Vec::new()), locked: true, mode: 0o6755 }]
}

fn look(place: Place, path: &str) -> Request {
    Request::Look { place, path: path.into(), want: Want::Names(10) }
}

#[test]
fn no_path_leads_out_of_the_state_directory_or_to_its_disk_images() {
    let monitor = Monitor::start();
    let pack = monitor.host.write("state/cache/pack", "");
    fs::set_permissions(&pack, Permissions::from_mode(0o444)).unwrap();
    symlink(monitor.path("closed"), monitor.path("state/cache/link")).unwrap();
    let (state, layer) = (|name| Place::State(monitor.path(name)), monitor.path("state/cache"));
    let requests = |name| {
        [
            look(state(name), "secret"),
            Request::Write { place: state(name), files: new_file("made") },
            Request::Link { place: state(name), folder: vec![], files: vec![pack.clone().into()] },
            Request::Link {
                place: state("state/cache"),
                folder: vec![],
                files: vec![monitor.path(name).join("secret")],
            },
            Request::MarkOpaque { layer: monitor.path(name), folders: vec![vec![]] },
            Request::Remove(monitor.path(name)),
        ]
    };
    for name in
        ["closed", "state/disks", "state/keys", "state/../closed", "state/cache/../../closed"]
    {
        requests(name).into_iter().for_each(|request| monitor.denies(request, &[], REFUSES));
    }
    requests("state/cache/link").into_iter().for_each(|request| monitor.denies(request, &[], LINK));
    monitor.denies(Request::Remove(monitor.path("state")), &[], REFUSES);
    monitor.denies(look(state("state"), "disks/image"), &[], REFUSES);

    for (path, words) in [("..", REFUSES), ("../../closed/made", REFUSES), ("link/made", "System")]
    {
        monitor.denies(
            Request::Write { place: state("state/cache"), files: new_file(path) },
            &[],
            words,
        );
        let folders = vec![path.into()];
        monitor.denies(Request::MarkOpaque { layer: layer.clone(), folders }, &[], words);
    }
    monitor.denies(look(state("state/cache"), "../../closed/secret"), &[], REFUSES);
    let (found, file) = monitor.grants(look(state("state/cache"), "link/secret"), &[]);
    assert!(found == "Other" && file.is_empty(), "{found}");
    monitor.denies(
        Request::Write { place: state("state/cache"), files: new_file("link") },
        &[],
        EXISTS,
    );

    monitor.grants(Request::Write { place: state("state/cache"), files: new_file("made") }, &[]);
    assert_eq!(layer.join("made").metadata().unwrap().mode() & 0o7777, 0o755);
    fs::set_permissions(&pack, Permissions::from_mode(0o4755)).unwrap();
    assert_eq!(monitor.grants(look(state("state/cache"), "pack"), &[]).0, "Other");
    monitor.grants(Request::Remove(layer.clone()), &[]);
    assert!(!layer.exists());
}

#[test]
fn a_descriptor_counts_only_if_it_is_on_a_scratch_disk() {
    let monitor = Monitor::start();
    let (group, disk) = (monitor.group(), monitor.make(Request::Disk { bytes: 16 << 20 }));
    let (_, own) = monitor
        .grants(Request::Folder { disk, group, name: "own".into(), kind: Folder::Agent }, &[]);
    let write = || Request::Write { place: Place::Workspace, files: new_file("made") };
    monitor.grants(write(), &[own[0].as_fd()]);
    assert_eq!(monitor.grants(look(Place::Workspace, "made"), &[own[0].as_fd()]).1.len(), 1);
    monitor.denies(look(Place::Workspace, "../.."), &[own[0].as_fd()], REFUSES);

    let (closed, state) = (monitor.open("closed"), monitor.open("state"));
    for passed in [&[closed.as_fd()][..], &[state.as_fd()], &[], &[own[0].as_fd(), closed.as_fd()]]
    {
        monitor.denies(look(Place::Workspace, "secret"), passed, REFUSES);
        monitor.denies(write(), passed, REFUSES);
    }
}

#[test]
fn only_a_named_file_is_opened_and_only_to_read() {
    let monitor = Monitor::start();
    let open = |name, beneath: Option<&str>| Request::Open {
        path: monitor.path(name).into(),
        beneath: beneath.map(Into::into),
    };
    let key = File::from(monitor.grants(open("closed/key", None), &[]).1.remove(0));
    assert_eq!(read_to_string(&key).unwrap(), SECRET);
    assert!(key.set_len(0).is_err());

    for name in ["state/key", "open/later"] {
        symlink(monitor.path("closed/secret"), monitor.path(name)).unwrap();
    }
    for name in [
        "closed/secret",
        "closed/key/../secret",
        "closed",
        "closed/shown/file",
        "state/key",
        "open/later",
    ] {
        monitor.denies(open(name, None), &[], REFUSES);
    }
    monitor.denies(open("closed/key", Some("../secret")), &[], "System");
    monitor.grants(Request::Inspect(monitor.path("closed/shown/file").into()), &[]);
    for name in
        ["closed/secret", "closed/absent", "closed/shown/../secret", "state/key", "open/later"]
    {
        monitor.denies(Request::Inspect(monitor.path(name).into()), &[], REFUSES);
    }
}

#[test]
fn files_are_made_only_in_the_named_folder_and_none_is_replaced() {
    let monitor = Monitor::start();
    symlink(monitor.path("closed/shown"), monitor.path("out")).unwrap();
    monitor.denies(Request::Output(monitor.path("out").into()), &[], LINK);
    fs::remove_file(monitor.path("out")).unwrap();
    let output = monitor.make(Request::Output(monitor.path("closed/other").into()));
    let create = |name: &str| Request::Create { output, name: name.into() };
    monitor.grants(create("new"), &[]);
    assert!(monitor.path("out/new").exists());
    monitor.denies(create("new"), &[], EXISTS);
    monitor.grants(create("folder/new"), &[]);
    symlink(monitor.path("closed"), monitor.path("out/link")).unwrap();
    monitor.denies(create("link/made"), &[], LINK);
    for name in [
        "../closed/made",
        "folder/../../closed/made",
        monitor.path("closed/made").to_str().unwrap(),
    ] {
        monitor.denies(create(name), &[], REFUSES);
    }
    monitor.denies(Request::Output(monitor.path("out").into()), &[], "not empty");
}

#[test]
fn only_a_named_command_runs_and_only_with_plain_words() {
    let monitor = Monitor::start();
    let run = |command, repository: &str| Request::Run {
        command,
        forge: Some(("git.example.com".into(), repository.into())),
    };
    let (output, writer) = std::io::pipe().unwrap();
    for command in [
        NamedCommand { arguments: vec!["-c".into(), "id".into()], ..named_command() },
        NamedCommand { program: "bash".into(), ..named_command() },
        NamedCommand { folder: Some("/tmp".into()), ..named_command() },
        NamedCommand { interactive: true, ..named_command() },
    ] {
        monitor.denies(run(command, "acme/app"), &[writer.as_fd()], REFUSES);
    }
    monitor.denies(run(named_command(), "$(id)"), &[writer.as_fd()], REFUSES);
    monitor.denies(
        run(named_command(), "acme/app"),
        &[monitor.open("closed/key").as_fd()],
        REFUSES,
    );
    let of_the_kernel = File::options().write(true).open("/proc/thread-self/comm").unwrap();
    monitor.denies(run(named_command(), "acme/app"), &[of_the_kernel.as_fd()], REFUSES);

    monitor.grants(run(named_command(), "acme/app"), &[writer.as_fd()]);
    drop(writer);
    assert_eq!(read_to_string(output).unwrap(), "acme/app\n");
}
