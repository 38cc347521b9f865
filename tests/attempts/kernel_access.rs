//! Setup as an image's root, and programs that make a sandbox of their own.

use harness::{Host, Repo};
use serde_json::{Value, json};

fn project(host: &Host, environment: Value) -> Repo {
    host.project(&json!({ "policy": {}, "environment": environment }).to_string())
}

#[test]
fn root_setup_installs_a_package_into_the_image_and_a_snapshot_keeps_it() {
    let host = crate::containers::host();
    let root_setup = "set -e; [ $(id -u) = 0 ]; dpkg -i tool.deb; echo svc:x:4321:4321::/:/bin/sh >>/etc/passwd
        mkdir /home/svc; chown svc /home/svc
        su svc -c 'touch /home/svc/own'; rm /etc/motd; ln -s opt/tool /link; echo lost >src/main.txt";
    let environment = json!({
        "image": "box",
        "root_setup": root_setup,
        "setup": "tool >~/seen",
        "cache_keys": ["tool.deb"],
    });
    let repo = project(&host, environment);
    repo.sh(r"mkdir -p p/DEBIAN p/bin p/etc p/opt/tool; echo installed >p/etc/tool.conf
        printf '#!/bin/sh\ncat /etc/tool.conf\n' >p/bin/tool; chmod +x p/bin/tool
        printf '%s\n' 'Package: tool' 'Version: 1' 'Architecture: all' 'Description: A tool' \
            'Maintainer: Test <test@example.test>' >p/DEBIAN/control
        dpkg-deb -Zgzip --build p tool.deb; rm -r p");
    repo.commit(&[]);
    let script = r#"[ "$(cat ~/seen) $(tool) $(id -u)" = "installed installed 1000" ]
        [ "$(stat -c %u /bin/tool /home/svc/own | xargs)" = "0 4321" ]
        [ -d /link/ ]; [ ! -e /etc/motd ]; [ ! -w /bin/tool ]; ! unshare -U true"#;
    host.run(&repo, &[], script).says("sandbox.root_setup").receipt("rejected");
    host.configure("sandbox.root_setup = ['repos']");
    for restored in [false, true] {
        let receipt = host.run(&repo, &[], script).receipt("no_change");
        assert_eq!(receipt["setup"]["restored"], restored, "{receipt:#}");
        assert_eq!(receipt["kernel_access"], json!(["root_setup"]));
    }
    let untouched = "[ -e /etc/motd ]; [ ! -e /bin/tool ]";
    host.run(&project(&host, json!({ "image": "box" })), &[], untouched).receipt("no_change");
    host.run(&repo, &["--image", "host"], "true").says("takes no writes").receipt("rejected");
    let failing = project(&host, json!({ "image": "box", "root_setup": "echo why; exit 3" }));
    let receipt =
        host.run(&failing, &[], "true").says("root_setup exited with status 3").receipt("failed");
    assert_eq!(receipt["setup"]["output_tail"], "why");
}

#[test]
fn chromium_and_bubblewrap_make_their_own_sandboxes_where_that_is_offered() {
    let host = Host::new();
    let script = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev sh -c 'echo pid $$'
        chromium --headless --disable-gpu --disable-background-networking --no-first-run \
            --dump-dom 'data:text/html,<script>document.write(6 * 7, \"px\")</script>'
        ! unshare -Urn /usr/sbin/iptables -L";
    let repo = project(&host, json!({ "nested_sandboxes": true }));
    host.run(&repo, &[], script).says("sandbox.nested_sandboxes").receipt("rejected");
    host.configure("sandbox.nested_sandboxes = ['*']");
    let receipt = host.run(&repo, &[], script).says("pid 2").says("42px").receipt("no_change");
    assert_eq!(receipt["kernel_access"], json!(["nested_sandboxes"]));
    host.run(&project(&host, json!({})), &[], script).says("namespace").receipt("failed");
}

#[test]
fn doctor_says_what_is_offered_and_probes_it() {
    let host = crate::containers::host();
    host.configure("sandbox.nested_sandboxes = ['repos']");
    let ran = host.runnerd(&["doctor"]).exits(0);
    ran.says("services.docker.repos lists *")
        .says("a container runs")
        .says("makes a sandbox of its own");
}
