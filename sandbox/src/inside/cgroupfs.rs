//! `/sys/fs/cgroup`: the sandbox's own groups, read-only. The JVM, Node and .NET read limits there.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use super::root;
use crate::cgroup::View;
use crate::error::{Result, Step};

const TOP: &str = "/sys/fs/cgroup";

/// Call it before the stage covers the host's cgroups.
pub(super) fn detach(views: &[View]) -> Result<Vec<OwnedFd>> {
    let detach = |view: &View| {
        std::fs::File::open(&view.source)
            .and_then(|group| root::copy_tree(group, root::READ_ONLY, None))
            .step(format_args!("show {}", view.source.display()))
    };
    views.iter().map(detach).collect()
}

pub(super) fn attach(views: &[View], trees: Vec<OwnedFd>) -> Result<()> {
    std::fs::create_dir_all(TOP).step(format_args!("make {TOP}"))?;
    views.iter().zip(trees).try_for_each(|(view, tree)| {
        let at = Path::new(TOP).join(&view.name);
        root::attach(tree.as_fd(), &at)
            .and_then(|()| if view.covered { root::cover(&at) } else { Ok(()) })
            .step(format_args!("make {}", at.display()))
    })
}
