//! The time to a first container, beside rootless Podman on the host.

use harness::{Host, clean, finish, tool};
use sealed::Layout;

use crate::turns::{Goal, medians, row, time};

/// Owns nothing on the host.
const USER: &str = "61234";

pub(crate) fn measure(host: &Host) {
    let (layout, client) = (Layout::busybox(), tool("docker"));
    host.runnerd(&["image", "import", layout.path().to_str().unwrap(), "--name", "box"]).exits(0);
    host.configure(&format!(
        "services.docker.repos = ['*']\nimages.offer = ['box']\nsandbox.read_only = [{client:?}]"
    ));
    let repo = host.project(r#"{"policy": {}, "environment": {"services": ["docker"]}}"#);
    let script = format!("{}/bin/docker run --rm box true", client.display());

    // Only this thread and its children see the user, its ids and its folders.
    let passwd = std::fs::read_to_string("/etc/passwd").unwrap();
    let passwd = host.write("passwd", format!("{passwd}bench:x:{USER}:{USER}::/:/bin/sh\n"));
    sealed::cover("/etc/passwd", passwd.as_ref());
    let ids = host.write("subids", "bench:1500000000:65536\n");
    ["/etc/subuid", "/etc/subgid"].into_iter().for_each(|path| sealed::cover(path, ids.as_ref()));
    // slirp4netns needs the mode that udev gives this device, and a host may have no udev.
    let tun = host.path("tun");
    finish(clean("mknod").args(["-m", "666"]).arg(&tun).args(["c", "10", "200"])).exits(0);
    sealed::cover("/dev/net/tun", &tun);
    host.write("podman/run/.keep", "");
    let home = host.path("podman");
    layout.copy(&[], &format!("docker-archive:{}/box.tar:box", home.display()));
    finish(clean("chown").args(["-R", USER]).arg(&home)).exits(0);
    let podman = |arguments: &str| {
        let mut podman = clean("setpriv");
        podman.args(["--reuid", USER, "--regid", USER, "--clear-groups", "podman"]);
        // crun refuses a host with hybrid cgroups.
        podman
            .args(["--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=file"])
            .args(arguments.split(' '));
        podman.env("HOME", &home).env("XDG_RUNTIME_DIR", home.join("run")).current_dir(&home);
        podman
    };
    finish(&mut podman("load --input box.tar")).exits(0);

    let [ours, bridge, plain] = medians(15, || {
        [
            host.attempt(&repo, &["--start-service", "docker"], &script),
            podman("run --rm --network bridge box true"),
            podman("run --rm box true"),
        ]
        .map(|mut command| time(&mut command))
    });
    // It ends the process that holds Podman's user namespace.
    finish(&mut podman("system migrate")).exits(0);
    let work = "A whole attempt with a first container";
    row(work, "ms", ours, ("rootless Podman", plain), Goal::RatioAtMost(1.5));
    row(work, "ms", ours, ("rootless Podman with a bridge", bridge), Goal::RatioAtMost(1.5));
}
