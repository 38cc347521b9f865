//! The `docker` service, with the real client, compose and Testcontainers.

use harness::{Host, Repo, tool, wait_for};
use sealed::{Layout, respond};
use serde_json::{Value, json};

use crate::{DOCS, cgroups_of, denied, descendants, files, is_alive, notices, rows};

const STARTED: [&str; 2] = ["--start-service", "docker"];

/// A host that offers the engine and the image `box`.
pub(crate) fn host() -> Host {
    let (host, layout) = (Host::new(), Layout::busybox().with_user());
    host.runnerd(&["image", "import", layout.path().to_str().unwrap(), "--name", "box"]).exits(0);
    let (client, python) = (tool("docker"), tool("testcontainers"));
    let path = format!("{}/bin:{}/bin:/usr/bin:/bin", client.display(), python.display());
    host.configure(&format!(
        "services.docker.repos = ['*']
         images.offer = ['box']
         sandbox = {{ read_only = ['share', {client:?}, {python:?}], env.PATH = {path:?} }}"
    ));
    host
}

fn project(host: &Host, mut environment: Value) -> Repo {
    environment["services"] = json!(["docker"]);
    let policy = json!({ "allow": ["mcp__jern__start_service"] });
    host.project(&json!({ "policy": policy, "environment": environment }).to_string())
}

#[test]
fn it_is_for_the_repositories_that_the_operator_lists() {
    let host = Host::new();
    let (ours, other) = (project(&host, json!({})), project(&host, json!({})));
    host.run(&ours, &[], "true").says("write a [services.docker] table").receipt("rejected");
    host.configure(&format!("services.docker.repos = ['{}']", ours.arg()));
    host.run(&other, &[], "true").says("services.docker.repos").receipt("rejected");
    // The agent's own commands keep the usual filter.
    let script = "[ ! -e /run/docker.sock ]; if unshare -U true; then exit 1; fi";
    let receipt = host.run(&ours, &[], script).receipt("no_change");
    assert_eq!(receipt["kernel_access"], json!(["containers"]));
    assert_eq!(receipt["services"], json!({ "declared": ["docker"], "started": [] }));
    let script = "[ -z \"$DOCKER_HOST\" ]; [ ! -s /proc/cmdline ]; [ ! -e /run/runnerd/engine ]";
    let plain = host.run(&host.project(crate::OPEN), &[], script).receipt("no_change");
    assert_eq!(plain.get("kernel_access"), None);

    host.configure("services.docker.port = 2375");
    host.runnerd(&["image", "list"]).exits(2).says("takes only `repos`");
    host.configure("services.docker.like = 'redis:7'");
    host.runnerd(&["image", "list"]).exits(2).says("`repos` is only for");
}

#[test]
fn a_table_with_like_is_an_ordinary_service_of_that_name() {
    let host = Host::new();
    host.configure(&format!(
        "services.docker = {{ like = 'redis:7', prefix = {:?} }}",
        tool("redis-7")
    ));
    let ran = host.run(&project(&host, json!({})), &[], "attempt start-service docker");
    assert_eq!(ran.says("ready on 127.0.0.1:6379").receipt("no_change").get("kernel_access"), None);
}

#[test]
fn containers_run_build_keep_volumes_and_publish_ports() {
    let host = host();
    let script = r#"attempt start-service docker; attempt start-service docker; cd /tmp
        [ "$(docker run --rm box)" = hello ]
        [ "$(docker run --rm -u app box sh -c 'touch ~/own && id -u')" = 1234 ]
        printf '%s\n' 'FROM box' 'RUN rm -r /var/lib && mkdir /var/lib /www && chown app /www' \
            'COPY page /www/' 'USER app' >Dockerfile
        echo served >page; docker build -q -t site .
        [ -z "$(docker run --rm site ls /var/lib)" ]
        docker run --rm -v data:/data box sh -c 'echo kept >/data/file'
        [ "$(docker run --rm -v data:/data box cat /data/file)" = kept ]
        docker run -d --name web -p 8080:8000 site httpd -f -p 8000 -h /www
        [ "$(curl -fsS --retry 20 --retry-all-errors --retry-delay 1 127.0.0.1:8080/page)" = served ]
        [ "$(docker exec web id -un)" = app ]
        busybox httpd -p 127.0.0.1:9000
        [ "$(docker run --rm box wget -qO- host.docker.internal:9000/page)" = served ]"#;
    let receipt = host.run(&project(&host, json!({})), &[], script).receipt("no_change");
    assert_eq!(receipt["services"]["started"], json!(["docker"]));
}

#[test]
fn what_any_user_of_a_container_writes_is_the_agents_to_edit_and_is_published() {
    let host = host();
    let repo = project(&host, json!({}));
    let script = r#"run() { docker run --rm -v "$PWD:/work" -w /work "$@"; }
        run box sh -c 'echo root >>src/main.txt; mkdir -p made; echo root >made/root'
        run -u "$(id -u):$(id -g)" box sh -c 'echo same >made/same'
        mkdir -m 777 open; run -u app box sh -c 'mkdir -m 700 open/own; echo app >open/own/app'
        for file in made/root made/same open/own/app; do echo agent >>$file; done
        docker run -d -u app -v "$PWD/open:/open" box sh -c 'umask 77; echo late >/open/late; sleep 60'
        until [ -e open/late ]; do sleep 0.1; done; attempt check"#;
    let receipt = host.run(&repo, &STARTED, script).says("would pass").receipt("published");
    assert_eq!(files(&receipt).len(), 5);
    for (path, text) in
        [("made/same", "same\nagent"), ("open/own/app", "app\nagent"), ("open/late", "late")]
    {
        assert_eq!(repo.published(&receipt, path), text);
    }
}

#[test]
fn the_services_of_compose_find_each_other_and_testcontainers_passes() {
    let host = host();
    let repo = project(&host, json!({}));
    let compose = "services:
  web:
    build: .
    command: httpd -f -h /etc
    stop_grace_period: 0s
  client:
    image: box
    depends_on: [web]
    command: sh -c 'for try in $$(seq 50); do wget -qO- http://web/built && exit; sleep 0.2; done; false'
";
    let test = "import urllib.request
from testcontainers.core.container import DockerContainer
from testcontainers.core.wait_strategies import HttpWaitStrategy
web = DockerContainer('box').with_command('httpd -f -h /etc').with_exposed_ports(80)
with web.waiting_for(HttpWaitStrategy(80, '/motd')):
    url = f'http://{web.get_container_host_ip()}:{web.get_exposed_port(80)}/motd'
    print('page:', urllib.request.urlopen(url).read().decode())
    assert web.exec('cat /etc/motd').output == b'busybox\\n'
";
    let dockerfile = "FROM box\nRUN echo composed-$((6 * 7)) >/etc/built\n";
    repo.commit(&[("compose.yaml", compose), ("Dockerfile", dockerfile), ("test.py", test)]);
    let script = "docker-compose up --exit-code-from client; docker-compose down; python test.py";
    host.run(&repo, &STARTED, script)
        .says("composed-42")
        .says("page: busybox")
        .receipt("no_change");
}

#[test]
fn pulls_and_containers_go_through_the_proxy_and_a_snapshot_keeps_setups_images() {
    const REGISTRY: &str = "registry.example.test";
    let (host, layout) = (host(), Layout::busybox().with_user());
    let registry = host.origin(REGISTRY, move |request| layout.answer(request));
    let docs = host.origin(DOCS, |_| respond(200, "text/plain", "documented"));
    host.configure(&format!("egress.setup_allow = ['{REGISTRY}']"));
    let setup = format!(
        "attempt start-service docker; docker pull -q {REGISTRY}/app:1; cd /tmp
         printf '%s\\n' 'FROM box' 'RUN rm -r /var/lib; mkdir /var/lib /own; chown app /own' >Dockerfile
         docker build -q -t built ."
    );
    let environment =
        json!({ "network_allow": [DOCS], "setup": setup, "cache_keys": ["README.md"] });
    let repo = project(&host, environment);
    let script = format!(
        r#"attempt start-service docker
        docker run --rm -u app {REGISTRY}/app:1 touch /home/app/own
        docker run --rm -u app built sh -ec 'touch /own/file; [ -z "$(ls /var/lib)" ]'
        if docker pull -q {REGISTRY}/app:2; then exit 1; fi
        docker network create other
        for network in bridge other host; do
            docker run --rm --network $network -v /run/runnerd/engine/host/usr:/usr:ro \
                -v /lib64:/lib64:ro -v /lib:/lib:ro -v $CA:/ca:ro box sh -ec \
                '/usr/bin/curl -fsS --cacert /ca https://{DOCS}/; ! /usr/bin/curl -fsS https://other.example.test/'
        done"#
    );
    for restored in [false, true] {
        let before = registry.connections();
        let receipt = host.run(&repo, &[], &script).says("documented").receipt("no_change");
        assert_eq!(receipt["setup"]["restored"], restored, "{receipt:#}");
        assert_eq!(registry.connections() == before, restored);
        let allowed = rows(&receipt["network"]["allowed"], &["host", "connections"]);
        assert_eq!(
            (&*allowed[0], allowed.len()),
            ("docs.example.test 3", 2 - usize::from(restored))
        );
        for name in [REGISTRY, "other.example.test"] {
            assert!(denied(&receipt).join("\n").contains(&format!("{name} not_allowed")));
        }
    }
    assert_eq!(docs.requests().len(), 6);
}

#[test]
fn an_attempt_on_a_stored_image_has_containers_and_so_have_its_required_tests() {
    let host = host();
    let repo = project(&host, json!({ "image": "box", "workdir": "/code/shop" }));
    let baseline = repo.sh(r#"jq '.test_command = "[ -S /run/docker.sock ]"' .jern/baseline.json"#);
    repo.commit(&[(".jern/baseline.json", &baseline)]);
    let flags = ["--require-tests"];
    let script = "attempt start-service docker; [ -S /run/docker.sock ]; echo >>src/main.txt";
    assert_eq!(host.run(&repo, &flags, script).receipt("published")["tests"]["passed"], true);
}

#[test]
fn a_privileged_container_finds_nothing_of_the_host_and_no_way_out() {
    let host = host();
    let outside =
        sealed::Origin::http((sealed::address(9), 8000), |_| respond(200, "text/plain", ""));
    let secret = host.write("secret", "");
    let inside = format!(
        r#"refused() {{ if "$@" 2>/dev/null; then echo "not refused: $*"; exit 1; fi; }}
        opens() {{ (: >>"$1"); }}
        [ "$(id -u)" = 0 ]; mount -t tmpfs own /tmp
        for root in /host /host/proc/1/root; do
            for path in {secret} {state} /etc/shadow /dev/loop-control; do refused ls $root$path; done
        done
        refused grep -l '__monito[r]' /host/proc/*/cmdline
        refused sh -c 'ls /dev | grep -E "^(loop|vd|sd|nvme|k?mem|kmsg)"'
        mknod /tmp/null c 1 3 2>/dev/null && exit 1
        refused touch /host/usr/made
        refused mount -o remount,rw,bind /host/usr
        refused mount -t sysfs sysfs /tmp
        refused opens /proc/sys/kernel/core_pattern
        refused opens /proc/sysrq-trigger
        refused sh -c 'echo 9999 >/host/proc/sys/user/max_net_namespaces'
        for kind in 'cgroup -o memory' 'cgroup -o pids' cgroup2; do
            mount -t $kind none /tmp 2>/dev/null || continue
            refused mkdir /tmp/child; for file in /tmp/*; do refused opens $file; done
            umount /tmp; echo "looked at $kind"
        done
        ip route add default dev lo
        refused timeout 2 wget -qO- http://{outside}/
        echo all refused"#,
        state = host.path("state").display(),
        outside = outside.address(),
    );
    host.write("share/inside.sh", inside);
    let script = "docker run --rm --privileged --network host -v /:/host box \
                  sh -e /host$SHARE/inside.sh";
    let ran = host.run(&project(&host, json!({})), &STARTED, script);
    ran.says("looked at").says("all refused").receipt("no_change");
    assert_eq!(outside.connections(), 0);
}

#[test]
fn containers_count_against_the_attempts_limits() {
    let host = host();
    host.configure("limits = { memory = '256MiB', pids = 150, disk = '64MiB' }");
    let script = r#"run() { if docker run --privileged box sh -ec "$1"; then exit 1; fi; }
        run 'dd if=/dev/zero of=/dev/null bs=400M count=1'
        run 'for n in $(seq 200); do sleep 20 & done'
        docker run -d --privileged box dd if=/dev/zero of=/full bs=1M count=100
        until [ "$(df -k --output=avail /tmp | tail -1)" -lt 1024 ]; do sleep 0.1; done"#;
    let ran = host.run(&project(&host, json!({})), &STARTED, script);
    let notices = notices(&ran.receipt("no_change"));
    for limit in ["memory", "pids", "disk"] {
        assert!(notices.contains(&format!("limits.{limit}")), "{notices}");
    }
}

#[test]
fn containers_get_sigterm_at_a_cancel_and_nothing_is_left_after_a_kill() {
    let host = host();
    let repo = project(&host, json!({}));
    let script = r#"trap 'echo heard once' TERM
        docker run -d -u app -v /tmp:/out box sh -c 'trap "echo stopped >/out/mark; exit" TERM; touch /out/mark; sleep 100 & wait'
        until [ -e /tmp/mark ]; do sleep 0.1; done; echo running; sleep 100 || sleep 1; cat /tmp/mark"#;
    let mut running = host.start(&repo, &STARTED, script);
    running.wait_until_it_says("running");
    running.signal("TERM");
    let ran = running.wait();
    assert_eq!(ran.says("stopped").stderr.matches("heard once").count(), 1);

    let mut running = host.start(&repo, &STARTED, script);
    running.wait_until_it_says("running");
    let all = descendants(running.pid());
    let cgroups = cgroups_of(crate::playing(running.pid(), "conmon")[0]);
    // So a check freezes a container with the agent.
    let groups = |word| {
        let pid = crate::playing(running.pid(), word).pop().unwrap();
        std::fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap()
    };
    assert_eq!(groups("sh\0-c\0trap"), groups("sh\0-ec\0trap"));
    running.signal("KILL");
    wait_for("every process to end", || (!all.iter().any(|&pid| is_alive(pid))).then_some(()));
    wait_for("the cgroups to go", || (!cgroups.iter().any(|group| group.exists())).then_some(()));
    wait_for("the disk to go", || (host.loop_devices() == 0).then_some(()));
}
