//! The monitor, asked about files, changes and reveals nothing outside the state directory.
//!
//! An input has a request on each line. Those that would make a process, a cgroup or a disk are only parsed.
#![no_main]

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixStream;

use monitor::request::{Failure, Request};
use monitor::{Bounds, Server};
use runnerd_fuzz::{canary, in_empty_root};
use sandbox::{Sources, channel};
use serde_json::{Value, json};

runnerd_fuzz::target!(accepts);

/// Mutations do better on text than on lists of numbers, so `b:` and `os:` stand for those.
fn expand(value: &mut Value) {
    match value {
        Value::String(text) if text.starts_with("b:") => *value = json!(text.as_bytes()[2..]),
        Value::String(text) if text.starts_with("os:") => {
            *value = json!({ "Unix": text.as_bytes()[3..] })
        }
        Value::Array(items) => items.iter_mut().for_each(expand),
        Value::Object(members) => members.values_mut().for_each(expand),
        _ => {}
    }
}

fn parse(line: &[u8]) -> Option<Request> {
    let mut value = serde_json::from_slice(line).ok()?;
    expand(&mut value);
    serde_json::from_value(value).ok()
}

fn is_about_files(request: &Request) -> bool {
    use Request::*;
    matches!(request, Look { .. } | Write { .. } | Link { .. } | MarkOpaque { .. } | Remove(_))
        || matches!(request, Open { .. } | Inspect(_) | Output(_) | Create { .. } | Release(_))
}

fn accepts(input: &[u8]) -> bool {
    runnerd_fuzz::seal();
    in_empty_root(|| {
        canary::place();
        fs::create_dir_all("/state/cache/layer/folder").unwrap();
        fs::write("/state/cache/layer/folder/file", "text").unwrap();
        symlink("/outside", "/state/cache/layer/out").unwrap();
        symlink("../../../outside/canary", "/state/cache/layer/peek").unwrap();
        let hidden = ["/", "/outside", canary::PATH].map(|path| fs::metadata(path).unwrap().ino());

        let sources = Sources { state: "/state".into(), named: Vec::new() };
        let bounds = Bounds { sources, ..Bounds::default() };
        let ((control, its_control), (ours, theirs)) =
            (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        let server = std::thread::spawn(move || Server::run(bounds, &its_control));
        channel::send(&control, &(), &[theirs.as_fd()]).unwrap();
        let mut is_granted = false;
        for request in input.split(|&byte| byte == b'\n').filter_map(parse).filter(is_about_files) {
            channel::send(&ours, &request, &[]).unwrap();
            let (answer, descriptors) = channel::receive::<Result<Value, Failure>>(&ours).unwrap();
            is_granted |= answer.is_ok();
            for descriptor in descriptors {
                assert!(!hidden.contains(&File::from(descriptor).metadata().unwrap().ino()));
            }
        }
        drop((control, ours));
        server.join().unwrap();
        canary::assert_untouched();
        is_granted
    })
}
