//! A real project's build and tests: simplejson, with its C extension.

use harness::{Host, Repo, clean, tool};

use crate::turns::{Goal, medians, row, time};

const WORK: &str = "export REQUIRE_SPEEDUPS=1; /usr/bin/python3 setup.py -q build_ext --inplace; /usr/bin/python3 -m pytest -q simplejson";

pub(crate) fn measure(host: &Host) {
    let repo = Repo::new(host.path("simplejson"), &[]);
    repo.sh(&format!(
        "tar xf {}/simplejson-*.tar.gz --strip-components 1 --no-same-owner",
        tool("packages").display()
    ));
    repo.commit(&[(".gitignore", "build/\n__pycache__/\n*.so\n*.egg-info/\n")]);
    let [inside, outside] = medians(11, || {
        repo.sh("git clean -qdfx");
        let inside = time(&mut host.attempt(&repo, &[], WORK));
        [
            inside,
            time(clean("sh").args(["-ec", WORK]).env("LANG", "C.UTF-8").current_dir(repo.path())),
        ]
    });
    row(
        "A whole attempt that builds and tests simplejson",
        "ms",
        inside,
        ("on the host", outside),
        Goal::RatioAtMost(1.05),
    );
}
