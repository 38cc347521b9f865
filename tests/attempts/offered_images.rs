//! `environment.image`, and what the operator offers.

use std::net::TcpListener;

use harness::{Host, Repo, wait_for};
use sealed::{Layout, Registry};

fn declaring(host: &Host, image: &str) -> Repo {
    host.project(&format!(r#"{{"policy": {{}}, "environment": {{"image": "{image}"}}}}"#))
}

#[test]
fn a_stored_image_serves_a_baseline_only_once_it_is_offered() {
    let host = Host::new();
    let layout = Layout::busybox();
    host.runnerd(&["image", "import", layout.path().to_str().unwrap(), "--name", "box"]).exits(0);
    let repo = declaring(&host, "box");
    let run = |flags: &[&str]| host.run(&repo, flags, "echo in $IMAGE");
    run(&[]).says("environment.image").says("images.offer").receipt("rejected");
    run(&["--image", "box"]).says("in busybox").receipt("no_change");
    host.configure("images.offer = ['box']");
    run(&[]).says("in busybox").receipt("no_change");

    // A bare name is never looked for in a registry.
    host.runnerd(&["image", "rm", "box"]).exits(0);
    run(&[]).says("environment.image").says("runnerd image pull").receipt("rejected");
    host.configure("images.offer = ['team/']");
    host.runnerd(&["image", "list"]).exits(2).says("starts with its registry");
}

#[test]
fn an_offered_reference_is_pulled_once_by_attempts_that_start_together() {
    let host = Host::new();
    let registry = Registry::private(sealed::address(5), &host.ca);
    let layout = Layout::busybox();
    let [ours, sibling] = ["team/box:1", "team-b/box:1"].map(|name| registry.push(&layout, name));
    let (address, _) = ours.split_once('/').unwrap();
    host.configure(&format!("images.offer = ['{address}/team']"));
    let repo = declaring(&host, &ours);
    host.run(&repo, &[], "true").says("401").says("images.registries").receipt("failed");
    host.write("password", format!("{}\n", Registry::PASSWORD));
    host.configure(&format!(
        "images.registries.'{address}' = {{ username = '{}', password_file = 'password' }}",
        Registry::USERNAME
    ));
    host.run(&repo, &["--image", &ours], "true").says("image pull").receipt("rejected");

    let running = [(); 3].map(|()| host.start(&repo, &[], "echo in $IMAGE"));
    for running in running {
        assert_eq!(running.wait().says("in busybox").receipt("no_change")["image"]["name"], *ours);
    }
    assert_eq!(registry.answered("GET /v2/team/box/manifests/1"), 1);
    host.run(&declaring(&host, &sibling), &[], "true").says("images.offer").receipt("rejected");
    assert_eq!(registry.answered("GET /v2/team-b/box/manifests/1"), 0);
    drop(registry);
    host.run(&repo, &[], "true").receipt("no_change");
}

#[test]
fn a_pull_from_a_silent_registry_is_cancelled_at_once() {
    let host = Host::new();
    let silent = TcpListener::bind((sealed::address(5), 5000)).unwrap();
    silent.set_nonblocking(true).unwrap();
    let address = silent.local_addr().unwrap();
    host.configure(&format!(
        "images = {{ offer = ['{address}/'], registries.'{address}'.plain_http = true }}"
    ));
    let running = host.start(&declaring(&host, &format!("{address}/box")), &[], "true");
    let _connection = wait_for("the pull", || silent.accept().ok());
    let start = std::time::Instant::now();
    running.signal("TERM");
    assert_eq!(running.wait().receipt("failed")["ended"], "cancelled");
    assert!(start.elapsed().as_secs() < 30);
}
