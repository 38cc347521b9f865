//! Attempts on OCI images.

use harness::Host;
use sealed::{Layout, Registry};

use crate::{SRC_ONLY, services};

#[test]
fn an_image_from_a_real_registry_runs_an_attempt_with_no_glibc_in_it() {
    let host = Host::new();
    let registry = Registry::private(sealed::address(5), &host.ca);
    let reference = registry.push(&Layout::busybox(), "acme/busybox:1");
    host.runnerd(&["image", "pull", &reference]).exits(1);
    let password = host.write("password", format!("{}\n", Registry::PASSWORD));
    let login = ["--username", Registry::USERNAME, "--password-file", &password];
    host.runnerd(&[&["image", "pull", &reference, "--name", "busybox"], &login[..]].concat())
        .exits(0);
    let digest = host.runnerd(&["image", "list", "--json"]).exits(0).json()[0]["digest"].clone();

    let repo = host.project(SRC_ONLY);
    let script = "[ ! -e /usr/bin/git ]; [ -f $CA ]; echo $IMAGE $(cat /etc/motd) $(whoami) >src/new; attempt check";
    let receipt =
        host.run(&repo, &["--image", "busybox"], script).says("would pass").receipt("published");
    assert_eq!(
        (repo.published(&receipt, "src/new"), &receipt["image"]["digest"]),
        ("busybox busybox agent".into(), &digest)
    );

    host.runnerd(&["image", "rm", "busybox"]).exits(0);
    host.run(&repo, &["--image", "busybox"], "true").says("image pull").receipt("rejected");
}

#[test]
fn a_docker_archive_is_imported_and_can_be_shown_a_path_that_it_lacks() {
    let host = Host::new();
    Layout::busybox().copy(&[], &format!("docker-archive:{}", host.path("box.tar").display()));
    host.runnerd(&["image", "import", "box.tar"]).exits(0).says("--image box");
    host.runnerd(&["image", "import", "config.toml"]).exits(1).says("config.toml");
    let flags = ["--image", "box", "--read-only", "/bin/uname.absent"];
    host.run(&host.project(SRC_ONLY), &flags, "true").says("uname.absent").receipt("rejected");
    let flags = ["--image", "box", "--read-only", "/bin/curl", "--setup", "touch ~/made"];
    host.run(&host.project(SRC_ONLY), &flags, "ls /bin/curl /bin/ls ~/made").receipt("no_change");
}

#[test]
fn a_service_can_come_from_an_image() {
    let host = Host::new();
    let layout = Layout::busybox();
    host.runnerd(&["image", "import", layout.path().to_str().unwrap(), "--name", "box"]).exits(0);
    host.configure(
        r#"[services."web:1"]
        port = 8080
        image = "box"
        programs = ["httpd"]
        version = ["sh", "-c", "httpd --help 2>&1 | head -1"]
        version_contains = "BusyBox v1."
        init = ["sh", "-c", "cp /etc/motd page"]
        start = ["httpd", "-f", "-p", "{port}"]
        ready = ["wget", "-qO-", "http://127.0.0.1:{port}/page"]"#,
    );
    let repo = host.project(&services::declaring(r#"["web:1"]"#));
    host.run(&repo, &["--start-service", "web:1"], "curl -fsS localhost:8080/page")
        .says("busybox")
        .receipt("no_change");
}

#[test]
fn gc_evicts_to_a_budget_and_spares_what_is_in_use() {
    let host = Host::new();
    let layout = Layout::busybox();
    host.runnerd(&["image", "import", layout.path().to_str().unwrap(), "--name", "box"]).exits(0);
    let repo = host.project(SRC_ONLY);
    let flags = ["--image", "box", "--setup", "touch made", "--cache-key", "README.md"];
    host.run(&repo, &flags, "true").receipt("no_change");
    let gc = |flags: &[&str]| host.runnerd(&[&["gc", "--json"], flags].concat()).exits(0).json();
    assert_eq!(gc(&[])["bytes_freed"], 0);

    let mut running = host.start(
        &repo,
        &flags,
        "echo waiting; until [ -e $SHARE/done ]; do sleep 0.02; done; cat made README.md",
    );
    running.wait_until_it_says("waiting");
    assert_eq!(gc(&["--max-size", "0"])["bytes_freed"], 0);
    host.write("share/done", "");
    running.wait().receipt("no_change");

    let collected = gc(&["--max-size", "0"]);
    assert_eq!((&collected["cache_entries"], &collected["images"][0]), (&2.into(), &"box".into()));
    assert_eq!(collected["cache_bytes_left"], 0);
    assert_eq!(
        host.run(&repo, &flags[2..], "true").receipt("no_change")["setup"]["restored"],
        false
    );
}
