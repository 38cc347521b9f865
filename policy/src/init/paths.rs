//! Which paths a first baseline opens, and which it protects.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::{Choice, PastChange};
use crate::RepoPath;
use crate::paths::{Folded, PathEntry};
use crate::section::check_entry;

/// Keeps the baseline short enough to review.
const MAX_ENTRIES: usize = 64;

/// Each group of entries, with its reason.
const PROTECTED: [(&str, &str); 7] = [
    (".jern/ jern.json", "an agent must not edit its own rules"),
    ("**/.github/ **/.gitea/ **/.forgejo/ **/.gitlab/ **/.gitlab-ci.yml", CI),
    (
        "**/.circleci/ **/.buildkite/ **/.woodpecker* **/.travis.yml **/.drone.yml **/.cirrus.yml",
        CI,
    ),
    ("**/Jenkinsfile* **/azure-pipelines*.yml **/bitbucket-pipelines.yml **/*appveyor.yml", CI),
    ("**/.husky/ **/.pre-commit-config.yaml", "git hooks run on developers' machines"),
    ("**/.env **/.env.* **/.envrc **/.npmrc **/.pypirc **/.netrc", SECRETS),
    ("*.pem *.key *.p12 *.pfx *.tfstate **/id_rsa **/id_ed25519", SECRETS),
];
const CI: &str = "CI runs these with the project's secrets";
const SECRETS: &str = "such files hold secrets";

/// Folders that hold other people's code, build output, or what runs with a deployment's secrets.
const WITHHELD_FOLDERS: &str = "ansible build charts ci debian deploy deployment dist gradle helm \
    infra k8s node_modules ops packaging scripts secrets target terraform third_party vendor";

/// A file of such a kind at the root stands for new ones too.
const EXTENSIONS: &str = "c cc cjs cpp cs css ex fs go h hpp html java js jsx kt lua md mjs mts php \
    py rb rs rst swift ts tsx zig";

/// Source files at the root that run as part of a build, and so stand only for themselves.
const BUILD_SCRIPTS: &str = "build.rs build.zig conftest.py gulpfile.js noxfile.py setup.py";

/// Hidden files that ordinary work changes, and that run nothing.
const HARMLESS: &str = ".editorconfig .gitignore";

/// What a project with this manifest tends to add, whether or not it is there yet.
const EXPECTED: [(&str, &str); 3] = [
    ("go.mod", "/*.go testdata/"),
    ("Cargo.toml", "tests/"),
    ("package.json", "/*.js /*.cjs /*.mjs /*.ts /*.mts"),
];

pub(super) fn protected() -> Vec<Choice> {
    PROTECTED.into_iter().map(|(entries, why)| (entries.replace(' ', "\n"), why.into())).collect()
}

/// Whether an entry is worth listing before it exists, so that its absence is no sign of a mistake.
pub(crate) fn is_precaution(entry: &str) -> bool {
    let known = PROTECTED.into_iter().flat_map(|(entries, _)| entries.split(' '));
    known.flat_map(|known| [known, known.trim_start_matches("**/")]).any(|known| known == entry)
}

/// The same, for `edits_within`.
pub(crate) fn is_expected(entry: &str) -> bool {
    EXPECTED.into_iter().any(|(_, entries)| is_listed(entries, entry))
}

pub(super) fn is_protected(path: &RepoPath) -> bool {
    static ENTRIES: LazyLock<Vec<PathEntry>> = LazyLock::new(|| {
        PROTECTED
            .into_iter()
            .flat_map(|(entries, _)| entries.split(' '))
            .map(PathEntry::new)
            .collect()
    });
    let folded = Folded::new(path);
    ENTRIES.iter().any(|entry| entry.protects(&folded))
}

/// The top-level entries that hold source or that people change, in alphabetical order, and never none.
pub(super) fn editable(tracked: &[RepoPath], history: &[&PastChange]) -> Vec<Choice> {
    // For each entry: the commits that changed it, and its files.
    let mut counts = BTreeMap::<String, (usize, usize)>::new();
    for entry in tracked.iter().filter_map(entry_for) {
        counts.entry(entry).or_default().1 += 1;
    }
    let has = |name: &str| tracked.iter().any(|path| path.as_bytes() == name.as_bytes());
    for (_, entries) in EXPECTED.into_iter().filter(|(manifest, _)| has(manifest)) {
        entries.split(' ').for_each(|entry| _ = counts.entry(entry.into()).or_default());
    }
    for change in history {
        for entry in change.paths.iter().filter_map(entry_for).collect::<BTreeSet<_>>() {
            counts.entry(entry).and_modify(|(commits, _)| *commits += 1);
        }
    }
    let is_wanted = |(entry, (commits, _)): &(String, (usize, usize))| {
        let is_withheld = (entry.starts_with('.') && !is_listed(HARMLESS, entry))
            || is_listed(WITHHELD_FOLDERS, entry.trim_end_matches('/'));
        match (is_withheld, entry.contains('/')) {
            _ if is_protected(&RepoPath::new(entry.trim_matches('/'))) => false,
            (true, _) => *commits >= 2 && commits * 100 >= history.len(),
            (false, true) => true,
            (false, false) => *commits > 0,
        }
    };
    let mut entries: Vec<_> = counts.into_iter().filter(is_wanted).collect();
    entries.sort_by_key(|(_, counts)| Reverse(*counts));
    entries.truncate(MAX_ENTRIES);
    entries.sort_unstable();
    if entries.is_empty() {
        return vec![("src/".into(), "the usual place for source".into())];
    }
    let explain = |(entry, (commits, files))| match (commits, files) {
        (0, 0) => (entry, "usual in a project of this kind".into()),
        (0, _) => (entry, "source or documentation".into()),
        _ => (entry, format!("changed by {commits} of {} past commits", history.len())),
    };
    entries.into_iter().map(explain).collect()
}

/// The top-level folder with its slash, a pattern for a kind of file at the root, or that file.
fn entry_for(path: &RepoPath) -> Option<String> {
    let name =
        str::from_utf8(path.as_bytes().split_inclusive(|&byte| byte == b'/').next()?).ok()?;
    check_entry(name).and(PathEntry::parse(name)).ok().filter(|entry| !entry.is_pattern())?;
    let is_source =
        !name.starts_with('.') && !is_listed(BUILD_SCRIPTS, name) && !name.contains(".config.");
    let extension = name.rsplit_once('.').filter(|_| is_source).map(|(_, end)| end);
    match extension.filter(|extension| is_listed(EXTENSIONS, extension)) {
        Some(extension) => Some(format!("/*.{extension}")),
        None => Some(name.into()),
    }
}

fn is_listed(words: &str, name: &str) -> bool {
    words.split_whitespace().any(|word| word.eq_ignore_ascii_case(name))
}
