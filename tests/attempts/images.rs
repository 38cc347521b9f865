//! Attempts on OCI images.

use harness::{Host, clean, finish};
use sealed::{Layout, Registry};
use serde_json::{Value, json};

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
    assert_eq!((&collected["cache_entries"], &collected["images"][0]), (&3.into(), &"box".into()));
    assert_eq!(collected["cache_bytes_left"], 0);
    assert_eq!(
        host.run(&repo, &flags[2..], "true").receipt("no_change")["setup"]["restored"],
        false
    );
}

fn import_with_open_folder(host: &Host, name: &str) {
    let layout = Layout::busybox().with_open_folder();
    host.runnerd(&["image", "import", layout.path().to_str().unwrap(), "--name", name]).exits(0);
}

#[test]
fn an_image_is_writable_where_its_modes_say_so_for_one_attempt() {
    let host = Host::new();
    import_with_open_folder(&host, "box");
    let script =
        "[ ! -e /go/pkg ]; mkdir /go/pkg; touch /go/src/new; echo more >>/go/env; cat /go/env
        for file in /bin/new /bin/busybox /etc/motd /etc/passwd /new; do
            if (: >>$file) 2>/dev/null; then echo wrote $file; fi
        done
        grep -qx '[0-9a-f]\\{32\\}' /etc/machine-id";
    let elsewhere = r#"{"policy": {}, "environment": {"workdir": "/go/src/example.com/shop"}}"#;
    for baseline in [SRC_ONLY, SRC_ONLY, elsewhere] {
        let ran = host.run(&host.project(baseline), &["--image", "box"], script);
        ran.receipt("no_change");
        assert_eq!(ran.stderr, "shipped\nmore\n");
    }
}

#[test]
fn what_setup_writes_to_the_image_reaches_the_agent_also_from_a_snapshot() {
    let host = Host::new();
    import_with_open_folder(&host, "box");
    let repo = host.project(r#"{"policy": {}, "environment": {"workdir": "/go/src/a/shop"}}"#);
    let setup = "mkdir /go/pkg; echo cached >/go/pkg/module; rm /go/env; echo tool >/bin/tool";
    let flags = ["--image", "box", "--setup", setup, "--cache-key", "README.md"];
    let script = "[ ! -e /go/env ]; cat /go/pkg/module /bin/tool; echo agent >>/go/pkg/module
        mkdir /go/bin; stat -c '%u %a' /go /go/src/a /bin";
    for restored in [false, true] {
        let ran = host.run(&repo, &flags, script);
        assert_eq!(ran.receipt("no_change")["setup"]["restored"], restored);
        assert_eq!(ran.stderr, "cached\ntool\n0 777\n0 755\n0 755\n");
    }
}

#[test]
fn an_image_in_the_first_format_stays_read_only_until_it_is_added_again() {
    let host = Host::new();
    import_with_open_folder(&host, "old");
    let as_version_1 = r#"tree=$(ls trees); mv trees/$tree trees/${tree%-v2}; tree=${tree%-v2}
        ln -sfn ../trees/$tree names/old; chmod -R go-w trees/$tree/rootfs; rmdir host
        sed -i 's/"version":2/"version":1/' trees/$tree/image.json; grep '"version":1' trees/$tree/image.json"#;
    finish(clean("sh").args(["-ec", as_version_1]).current_dir(host.path("state/images"))).exits(0);
    let repo = host.project(SRC_ONLY);
    let run = |setup, script| host.run(&repo, &["--image", "old", "--setup", setup], script);
    run("true", "cat /go/env").says("shipped").receipt("no_change");
    run("true", "touch /go/new").says("Read-only").receipt("failed");
    run("touch /go/new", "true").says("Read-only").receipt("failed");
    host.runnerd(&["gc"]).exits(0);
    host.runnerd(&["image", "list"]).exits(0).says("old");
    import_with_open_folder(&host, "old");
    run("true", "touch /go/new").receipt("no_change");
}

#[test]
fn the_output_of_docker_save_with_attestations_is_imported() {
    let host = Host::new();
    let layout = Layout::busybox();
    let path = layout.path().join("index.json");
    let mut index: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let attestation = json!({
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "digest": format!("sha256:{}", "a".repeat(64)),
        "size": 566,
        "annotations": { "io.containerd.manifest.subject": index["manifests"][0]["digest"] },
    });
    index["manifests"].as_array_mut().unwrap().push(attestation);
    std::fs::write(path, index.to_string()).unwrap();
    let archive = host.path("box.tar");
    finish(clean("tar").arg("-cf").arg(archive).arg(".").current_dir(layout.path())).exits(0);
    host.runnerd(&["image", "import", "box.tar"]).exits(0);
    let ran = host.run(&host.project(SRC_ONLY), &["--image", "box"], "cat /etc/motd");
    ran.says("busybox").receipt("no_change");
}
