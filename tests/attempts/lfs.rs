//! Git LFS: content on the way in, pointers and objects on the way out.

use harness::{Host, Repo};
use sealed::respond;
use serde_json::Value;

use crate::forge::Forge;
use crate::{OPEN, files, notices, violations};

/// `data.bin` has 4,000 bytes, and `tool.bin` is a program.
pub(crate) fn with_lfs(host: &Host, baseline: &str) -> Repo {
    let repo = host.project(baseline);
    repo.sh("git lfs install --local; git lfs track '*.bin'; yes old | head -c 4000 >data.bin
        printf '#!/bin/sh\\necho tool ran\\n' >'src/a tool.bin'; chmod +x src/*.bin; : >empty.bin");
    // A file as new as the index is read again, and without its filter it would seem to be edited.
    repo.sh("touch -d '1 minute ago' *.bin src/*.bin");
    repo.commit(&[]);
    repo
}

const READ: &str = "wc -c <data.bin; src/*.bin; git status --porcelain";

fn branch(receipt: &Value) -> &str {
    receipt["publication"]["branch"].as_str().unwrap()
}

#[test]
fn a_local_repositorys_files_have_their_content_and_git_sees_no_change() {
    let host = Host::new();
    let repo = with_lfs(&host, OPEN);
    let again = "touch data.bin; git status --porcelain; echo x >data.bin; git checkout -q data.bin; wc -c <data.bin";
    for lock in ["files", "none"] {
        let ran = host.run(&repo, &["--lock", lock], &format!("{READ}; {again}"));
        assert_eq!(notices(&ran.receipt("no_change")), "");
        assert_eq!(ran.stderr, "4000\ntool ran\n4000\n");
    }
    repo.commit(&[("data.bin", "newer\n")]);
    assert_eq!(host.run(&repo, &[], READ).stderr, "6\ntool ran\n");
}

#[test]
fn without_git_lfs_in_the_sandbox_the_files_are_the_same() {
    let host = Host::new();
    let script = format!(
        "mkdir ~/bin; for tool in git wc cat rm; do ln -s $(command -v $tool) ~/bin; done; PATH=~/bin
         {READ}; rm data.bin; git checkout -q data.bin"
    );
    let ran = host.run(&with_lfs(&host, OPEN), &[], &script);
    ran.says("4000\ntool ran\n").receipt("no_change");
}

#[test]
fn a_local_repository_gets_pointers_and_objects_as_its_owner() {
    let host = Host::new();
    let repo = with_lfs(&host, OPEN);
    repo.sh("chown -R 4242:4242 .");
    let script = "echo edited >data.bin; echo new >src/new.bin; cp src/a*.bin copy.bin
        git lfs track '*.dat' >/dev/null 2>&1; echo tracked >a.dat; : >none.bin";
    let receipt = host.run(&repo, &[], script).receipt("published");
    assert_eq!(repo.sh("find . ! -uid 4242"), "");
    let pointer = repo.sh("echo edited >../edited; git lfs pointer --file ../edited 2>/dev/null");
    assert_eq!(repo.published(&receipt, "data.bin"), pointer);
    let look = "git lfs fsck >/dev/null; cat data.bin src/new.bin a.dat none.bin; ./copy.bin; git status -s";
    assert_eq!(
        repo.sh(&format!("git checkout -q {}; {look}", branch(&receipt))),
        "edited\nnew\ntracked\ntool ran"
    );
    assert!(repo.published(&receipt, "a.dat").starts_with("version https://git-lfs"));
}

#[test]
fn the_content_counts_at_the_gate() {
    let host = Host::new();
    let repo = with_lfs(&host, r#"{"policy": {"max_lines_changed": 100}}"#);
    let judge =
        |flags: &[&str], script: &str, outcome| host.run(&repo, flags, script).receipt(outcome);
    let receipt = judge(&[], "head -c 8001 /dev/zero >new.bin", "refused");
    assert_eq!(files(&receipt), ["added new.bin 101"]);
    assert_eq!(files(&judge(&[], "rm data.bin", "published")), ["deleted data.bin 50"]);
    assert_eq!(files(&judge(&[], "chmod +x data.bin", "published")), ["modified data.bin 0"]);
    let copy = "git show HEAD:data.bin >copy.bin";
    assert_eq!(files(&judge(&[], copy, "published")), ["added copy.bin 50"]);

    let secret = format!("TOKEN={}", host.write("token", "hunter2-live-value"));
    let receipt = judge(&["--secret", &secret], "echo $TOKEN >new.bin", "refused");
    assert_eq!(violations(&receipt), ["credential new.bin runner"]);
    let forged = "echo unseen >/tmp/x; git lfs pointer --file /tmp/x >new.bin";
    assert_eq!(violations(&judge(&[], forged, "refused")), ["unpublishable new.bin runner"]);
    let kept = "find state .git/lfs -type f -size +0 -exec grep -l hunter2-live {} + || true";
    assert_eq!(repo.sh(&kept.replace("state", host.path("state").to_str().unwrap())), "");
}

#[test]
fn an_object_that_is_missing_or_damaged_stays_a_pointer_until_it_arrives() {
    let host = Host::new();
    let repo = with_lfs(&host, OPEN);
    let object = "$(find .git/lfs/objects -size 4000c)";
    repo.sh(&format!("object={object}; cp $object ../whole; yes bad | head -c 4000 >$object"));
    let ran = host.run(&repo, &[], "grep -c ^oid data.bin; src/*.bin; git status --porcelain");
    assert!(notices(&ran.receipt("no_change")).contains("left as pointers (data.bin)"));
    assert_eq!(ran.stderr, "1\ntool ran\n");
    repo.sh(&format!("cp ../whole {object}"));
    let ran = host.run(&repo, &[], READ);
    assert_eq!(notices(&ran.receipt("no_change")), "");
    assert_eq!(ran.stderr, "4000\ntool ran\n");
}

#[test]
fn a_forge_serves_the_objects_and_gets_the_new_ones_before_the_branch() {
    let forge = Forge::start();
    let repo = with_lfs(&forge.host, OPEN);
    let url = forge.put(&repo, "app", true);
    let ran = forge.run(&url, &[], &format!("{READ}; echo edited >data.bin; echo new >new.bin"));
    let receipt = ran.receipt("published");
    assert_eq!((notices(&receipt).as_str(), ran.stderr.as_str()), ("", "4000\ntool ran\n"));
    let look = format!("git fetch -q; git checkout -q {}; cat data.bin new.bin", branch(&receipt));
    assert_eq!(forge.sh(&repo, &look), "edited\nnew");
    let evidence = crate::all_evidence(&forge.host, &receipt);
    assert!(
        !evidence.contains(&forge.gitea.read_token) && !evidence.contains(&forge.gitea.write_token)
    );

    // A file in the place of the server's folder makes every upload fail.
    let store = forge.host.path("gitea/data/lfs").display().to_string();
    repo.sh(&format!("mv {store} {store}.away; touch {store}"));
    let receipt = forge.run(&url, &["--branch", "later"], "echo later >new.bin").receipt("failed");
    assert!(receipt["error"].as_str().unwrap().contains("send LFS files"), "{receipt}");
    assert_eq!(forge.sh(&repo, "git ls-remote origin later"), "");
    repo.sh(&format!("rm {store}; mv {store}.away {store}"));
    forge.host.runnerd(&["publish", crate::id(&receipt), "--json"]).receipt("published");
    assert_eq!(forge.sh(&repo, "git fetch -q; git checkout -q later; cat new.bin"), "later");
}

#[test]
fn the_server_in_lfsconfig_gets_credentials_and_new_objects_only_if_it_is_listed() {
    let forge = Forge::start();
    let host = &forge.host;
    let (public, private) = (with_lfs(host, OPEN), with_lfs(host, OPEN));
    let (public_url, private_url) =
        (forge.put(&public, "public", false), forge.put(&private, "private", true));
    let app = |name: &str, server: &str| {
        let repo = with_lfs(host, OPEN);
        repo.commit(&[(".lfsconfig", &format!("[lfs]\n\turl = {server}/info/lfs\n"))]);
        repo.sh("rm -r .git/hooks");
        forge.put(&repo, name, true)
    };
    let (open, closed) = (app("open", &public_url), app("closed", &private_url));
    assert_eq!(forge.run(&open, &[], READ).stderr, "4000\ntool ran\n");
    let receipt = forge.run(&open, &[], "echo new >new.bin").receipt("refused");
    assert_eq!(violations(&receipt), ["unpublishable new.bin runner"]);

    let listed = ["--fetch-allow", &private_url];
    let receipt = forge
        .run(&closed, &listed, &format!("{READ}; echo new >new.bin"))
        .says("4000")
        .receipt("published");
    let fetch = format!(
        "git fetch -q {closed} {}; git show FETCH_HEAD:new.bin | git lfs smudge",
        branch(&receipt)
    );
    assert_eq!(forge.sh(&private, &fetch), "new");
    let receipt = forge.run(&closed, &[], "grep ^oid data.bin").receipt("no_change");
    assert!(notices(&receipt).contains("No credentials were sent"), "{receipt}");
}

#[test]
fn a_server_cannot_send_the_runner_to_an_inner_address() {
    let host = Host::new();
    let inner = host.origin("inner.example.test", |_| respond(200, "text/plain", ""));
    let plain = sealed::Origin::http(([127, 0, 0, 1], 8080), |_| respond(200, "text/plain", ""));
    let server = host.origin("lfs.example.test", |request| {
        let mut batch: Value = serde_json::from_slice(request.body()).unwrap();
        let places = ["https://inner.example.test/", "http://127.0.0.1:8080/"];
        for (object, href) in batch["objects"].as_array_mut().unwrap().iter_mut().zip(places) {
            object["actions"] = serde_json::json!({"download": {"href": href}});
        }
        respond(200, "application/vnd.git-lfs+json", batch.to_string())
    });
    host.configure(&format!("egress.allow_ranges = ['{}/32']", server.address().ip()));
    let repo = with_lfs(&host, OPEN);
    repo.commit(&[(".lfsconfig", "[lfs]\n\turl = https://lfs.example.test/\n")]);
    repo.sh("rm -r .git/lfs/objects");
    let receipt = host.run(&repo, &[], "grep ^oid data.bin").receipt("no_change");
    assert!(notices(&receipt).contains("left as pointers (data.bin and 1 more)"), "{receipt}");
    assert!(!server.requests().is_empty());
    assert_eq!((inner.connections(), plain.connections()), (0, 0));
}

#[test]
fn a_submodules_files_have_their_content_too() {
    let host = Host::new();
    let (repo, lib) = (host.project(OPEN), with_lfs(&host, OPEN));
    repo.sh(&format!(
        "git -c protocol.file.allow=always submodule -q add {} lib; git commit -qm Lib; git -C lib lfs fetch",
        lib.arg()
    ));
    let ran = host.run(&repo, &[], &format!("git status --porcelain; cd lib; {READ}"));
    assert_eq!(notices(&ran.receipt("no_change")), "");
    assert_eq!(ran.stderr, "4000\ntool ran\n");
}
