//! Storing a commit, pushing it, carrying it to another host, and noticing its revert.

use std::path::Path;

use runnerd_git::*;

use crate::fixture::*;

#[test]
fn a_branch_that_exists_or_clashes_is_refused_loose_or_packed() {
    let world = World::new(PROJECT);
    let check = |name: &str| {
        world.mirror.origin().check_branch_absent(
            &name.parse().unwrap(),
            &Access::default(),
            &watch(),
        )
    };
    for change in ["git branch team/fix; git tag free", "git pack-refs --all"] {
        world.sh(change);
        for name in ["main", "team/fix"] {
            assert_says(check(name), "already exists");
        }
        for name in ["team", "main/x", "team/fix/x/y"] {
            assert_says(check(name), "cannot exist beside");
        }
        for name in ["free", "mai", "main2", "team/fi", "team/other/x", "fix"] {
            check(name).unwrap();
        }
    }
}

#[test]
fn a_push_never_moves_a_branch_that_appeared_meanwhile() {
    let world = World::new(PROJECT);
    let stored = world.store(&world.attempt(OPEN, "echo >new"));
    let before = world.sh("git branch taken; git show-ref");
    for name in ["main", "taken"] {
        assert!(matches!(push(&world.mirror, &stored, name, None), Err(Error::Conflict(_))));
    }
    assert!(push(&world.mirror, &stored, "taken/x", None).is_err());
    assert_eq!(world.sh("git show-ref"), before);
    push(&world.mirror, &stored, "free", None).unwrap();
}

#[test]
fn a_session_moves_its_branch_only_from_its_last_commit() {
    let world = World::new(PROJECT);
    let first = world.store(&world.attempt(OPEN, "echo >one"));
    push(&world.mirror, &first, "session", None).unwrap();
    world.sh("git checkout -q session");
    let second = world.store(&world.attempt(OPEN, "echo >two"));
    let advance = || push(&world.mirror, &second, "session", Some(first.id()));

    assert_says(advance(), "is checked out");
    let theirs = world.commit("echo >theirs");
    world.sh("git checkout -q main");
    assert_says(advance(), &format!("is at {theirs}, not at {}", first.id()));
    assert_says(
        push(&world.mirror, &second, "session", Some(&theirs.parse().unwrap())),
        "would overwrite",
    );
    assert_eq!(world.sh("git rev-parse session"), theirs);
    world.sh("git branch -qD session");
    assert_says(advance(), "is absent");

    world.sh(&format!("git branch session {}", first.id()));
    advance().unwrap();
    assert_eq!(world.sh("git diff --name-only main session"), "one\ntwo");
}

#[test]
fn a_stored_commit_outlives_its_process_and_a_second_push_changes_nothing() {
    let world = World::new(PROJECT);
    let attempt = world.attempt(OPEN, "echo >new");
    let stored = world.store(&attempt);
    let again = world.mirror.store(&attempt.id, attempt.judge().verified.unwrap(), &watch());
    assert_says(again, "already stored");

    let reopened = world.mirror_of("/run/origin");
    let found = reopened.stored(&attempt.id, &watch()).unwrap().unwrap();
    assert_eq!(found, stored);
    for _ in 0..2 {
        push(&reopened, &found, "fix", None).unwrap();
    }
    assert_eq!(world.sh("git reflog --format=%H fix"), stored.id().as_str());
    assert_eq!(attempt.judge().verified.unwrap().tree(), world.sh("git rev-parse fix^{tree}"));
    reopened.forget(&attempt.id).unwrap();
    assert_eq!(reopened.stored(&attempt.id, &watch()).unwrap(), None);
    assert_says(reopened.stored("../pins", &watch()), "is not an attempt id");
}

#[test]
fn of_two_pushes_to_one_new_branch_exactly_one_wins() {
    let world = World::new(PROJECT);
    let commits = ["echo >a", "echo >b"].map(|script| world.store(&world.attempt(OPEN, script)));
    let mirror = &world.mirror;
    let won = std::thread::scope(|scope| {
        let pushes =
            commits.each_ref().map(|stored| scope.spawn(|| push(mirror, stored, "fix", None)));
        pushes.map(|thread| thread.join().unwrap().is_ok())
    });
    assert_ne!(won[0], won[1]);
    assert_eq!(world.sh("git rev-parse fix"), commits[usize::from(won[1])].id().as_str());
}

#[test]
fn a_change_is_stored_only_in_its_own_repository() {
    let world = World::new(PROJECT);
    world.sh("git clone -q . /run/other");
    let change = world.attempt(OPEN, "echo >new").judge().verified.unwrap();
    assert_says(world.mirror_of("/run/other").store("att_1", change, &watch()), "was not made on");
}

#[test]
fn an_operators_file_is_committed_unless_a_link_is_in_the_way() {
    let world = World::new(&format!("{PROJECT}; ln -s docs link"));
    let store = |path| {
        world.mirror.store_file(
            "init",
            &world.pin("HEAD"),
            path,
            b"{}",
            (&text("Add"), None),
            &watch(),
        )
    };
    assert_says(store("link/baseline.json"), "leads through a link");
    push(&world.mirror, &store("./.jern/baseline.json").unwrap(), "init", None).unwrap();
    assert_eq!(
        world.sh("git diff --name-only main init; git fsck --strict"),
        ".jern/baseline.json"
    );
}

fn other_host(world: &World) -> Mirror {
    Mirror::new(&Cache::open(Path::new("/run/other-cache")).unwrap(), world.mirror.origin())
}

#[test]
fn another_host_finishes_the_push_from_exported_bytes() {
    for options in ["", "--object-format=sha256"] {
        let world = World::with_init(options, "head -c 300000 /dev/urandom | base64 >large");
        let stored = world.store(&world.attempt(OPEN, "echo more >>large; echo >new"));
        let bundle = world.mirror.export_stored(&stored, &watch()).unwrap();
        assert!(bundle.len() < 2000, "only the difference travels");
        std::fs::write("/run/change.bundle", &bundle).unwrap();
        world.sh("git bundle verify -q /run/change.bundle");
        world.commit("echo >later");
        sh(Path::new("/run"), 0, "rm -r cache/mirrors");

        let other = other_host(&world);
        for _ in 0..2 {
            let imported = other.import_stored(
                "att_0",
                stored.id(),
                (&bundle, &Uploads::default()),
                &Access::default(),
                &watch(),
            );
            assert_eq!(imported.unwrap(), stored);
        }
        push(&other, &other.stored("att_0", &watch()).unwrap().unwrap(), "fix", None).unwrap();
        assert_eq!(world.sh("git fsck --strict; git rev-parse fix"), stored.id().as_str());
    }
}

#[test]
fn bytes_that_are_not_the_intended_commit_are_not_imported() {
    let world = World::new(PROJECT);
    let older = world.sh("git rev-parse HEAD");
    world.commit("");
    let [wanted, rival] =
        ["echo >a", "echo >b"].map(|script| world.store(&world.attempt(OPEN, script)));
    let export = |stored| world.mirror.export_stored(stored, &watch()).unwrap();
    let swap =
        |bytes: Vec<u8>, from: &str, to: &str| bstr::ByteSlice::replacen(&bytes[..], from, to, 1);
    let (good, other) = (export(&wanted), other_host(&world));
    let import = |bytes: &[u8]| {
        other.import_stored(
            "att_0",
            wanted.id(),
            (bytes, &Uploads::default()),
            &Access::default(),
            &watch(),
        )
    };
    for bad in [
        Vec::new(),
        good[..good.len() - 1].to_vec(),
        export(&rival),
        swap(export(&rival), rival.id().as_str(), wanted.id().as_str()),
        swap(good.clone(), wanted.parent().as_str(), &older),
    ] {
        assert!(import(&bad).is_err());
        assert_eq!(other.stored("att_0", &watch()).unwrap(), None);
    }
    assert_eq!(import(&good).unwrap(), wanted);
}

#[test]
fn only_a_revert_on_the_default_branch_counts() {
    let world = World::new(PROJECT);
    let [undone, kept] =
        ["echo >a", "echo >b"].map(|script| world.store(&world.attempt(OPEN, script)));
    push(&world.mirror, &undone, "undone", None).unwrap();
    push(&world.mirror, &kept, "kept", None).unwrap();
    let (mirror, access) = (&world.mirror, Access::default());
    let on_default =
        || mirror.is_on_default_branch(&world.pin("undone"), &access, &watch()).unwrap();
    let reverts = || mirror.reverts(kept.id(), &access, &watch()).unwrap();

    assert!(!on_default());
    world.sh(
        "git merge -q --no-edit undone kept; git checkout -qb side; git revert --no-edit undone",
    );
    assert!(on_default());
    assert_eq!(reverts(), []);
    let revert = world.sh("git branch -f main; git log -1 --format='%H %cI'");
    let found = reverts();
    assert_eq!((found.len(), &found[0].undone[0].id), (1, undone.id()));
    assert_eq!(
        format!("{} {}", found[0].commit.id, found[0].commit.date).replace('Z', "+00:00"),
        revert.replace('Z', "+00:00")
    );
    assert!(found[0].commit.message.starts_with("Revert \"Fix it\""));
}
