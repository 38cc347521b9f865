//! Whether the agent's `.git` still has the configuration and hooks that it started with.

use std::io;

use policy::{Rule, Violation};

use super::scan::same;
use super::violation;
use crate::files::join;
use crate::limits;
use crate::view::View;

pub(super) fn tampering(now: &View, before: &View) -> io::Result<Vec<Violation>> {
    let tampered = |path: &[u8], detail| violation(Rule::GitTampered, Some(path), detail);
    if !same(&now.get(b".git")?, &before.get(b".git")?)? {
        return Ok(vec![tampered(b".git", "it was removed or replaced")]);
    }
    let (now, before) = (now.enter(b".git")?, before.enter(b".git")?);
    let mut found = Vec::new();
    for name in [&b"config"[..], b"hooks"] {
        if differs(&now, &before, name, limits::PATH_DEPTH)? {
            found.push(tampered(&join(b".git", name), "it differs from when the agent started"));
        }
    }
    if now.has(b"commondir")? {
        found.push(tampered(
            b".git/commondir",
            "it sends git to another configuration and other hooks",
        ));
    }
    Ok(found)
}

fn differs(now: &View, before: &View, name: &[u8], depth_left: usize) -> io::Result<bool> {
    if depth_left == 0 || !same(&now.get(name)?, &before.get(name)?)? {
        return Ok(true);
    }
    let (now, before) = (now.enter(name)?, before.enter(name)?);
    let names = now.names()?;
    if names != before.names()? {
        return Ok(true);
    }
    names
        .iter()
        .try_fold(false, |found, inner| Ok(found || differs(&now, &before, inner, depth_left - 1)?))
}
