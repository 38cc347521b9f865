//! A gate's jail that an agent's files have taken over can get nothing past the policy.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use jail::Channel;
use serde_json::{Value, json};

use crate::fixture::*;

/// Runs the real job, and lets `alter` change its report on the way.
fn lie(socket: &UnixStream, descriptors: Vec<OwnedFd>, alter: fn(&mut Value)) -> io::Result<()> {
    let (near, far) = UnixStream::pair()?;
    std::thread::spawn(move || jail::gate::serve(&far, descriptors));
    let (supervisor, job) = (Channel(socket), Channel(&near));
    loop {
        supervisor.receive(|message: Value, payload| job.send(&message, payload))??;
        job.receive(|mut message: Value, payload| {
            message.get_mut("Done").map(alter);
            supervisor.send(&message, payload)
        })??;
    }
}

#[test]
fn a_commit_that_is_not_what_the_jail_reported_is_never_verified() {
    let world = World::new(PROJECT);
    let mut attempt = world.attempt(SRC_ONLY, "echo new >docs/new; echo new >src/new");
    let lies: [jail::Serve; 4] = [
        |socket, all| {
            lie(socket, all, |report| drop(report["files"].as_array_mut().unwrap().remove(0)))
        },
        |socket, all| {
            lie(socket, all, |report| report["files"][0]["change"]["path"] = json!(b"src/other"))
        },
        |socket, all| {
            lie(socket, all, |report| {
                report["files"].as_array_mut().unwrap().remove(0);
                report["commit"] = Value::Null;
            })
        },
        |socket, all| {
            lie(socket, all, |report| {
                report["files"][0]["pointer"] = json!({"oid": "../../../keys", "size": 1})
            })
        },
    ];
    for jail in lies {
        attempt.jail = jail;
        let judged = attempt.with_gate(|gate, tree| Ok(gate.judge(tree, &text("Fix it"))));
        let error = judged.unwrap_err().to_string();
        assert!(error.contains("another commit") || error.contains("not a SHA-256"), "{error}");
    }
    attempt.jail = |socket, all| lie(socket, all, |_| {});
    assert_eq!(attempt.violations(), ["edits_within docs/new"]);
}
