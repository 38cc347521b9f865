//! Git's own HTTP backend.

use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::{Request, Response, respond};

/// Answers from the repositories in `root`, as the uid that owns them. Anyone may push.
pub fn git_backend(root: &Path, owner: u32, request: &Request) -> Response {
    let mut body = tempfile::tempfile_in(root).unwrap();
    body.write_all(request.body()).and_then(|()| body.rewind()).unwrap();
    let mut git = Command::new("git");
    git.arg("http-backend").uid(owner).gid(owner).current_dir("/").stdin(body).env_clear().envs([
        ("PATH", "/usr/bin:/bin"),
        ("GIT_PROJECT_ROOT", root.to_str().unwrap()),
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "robot"),
        ("REQUEST_METHOD", request.method().as_str()),
        ("PATH_INFO", request.uri().path()),
        ("QUERY_STRING", request.uri().query().unwrap_or_default()),
    ]);
    for (header, variable) in [
        ("content-type", "CONTENT_TYPE"),
        ("content-encoding", "HTTP_CONTENT_ENCODING"),
        ("git-protocol", "GIT_PROTOCOL"),
    ] {
        git.envs(request.headers().get(header).map(|value| (variable, value.to_str().unwrap())));
    }
    let output = git.output().unwrap().stdout;
    let end = output.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
    let (head, body) = (String::from_utf8_lossy(&output[..end]), &output[end + 4..]);
    let field = |name| head.lines().find_map(|line| line.strip_prefix(name));
    let status = field("Status: ").map_or(200, |line| line[..3].parse().unwrap());
    respond(status, field("Content-Type: ").unwrap_or("text/plain"), body)
}
