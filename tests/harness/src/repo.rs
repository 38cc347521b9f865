//! A local repository.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{clean, finish};

pub struct Repo(PathBuf);

impl Repo {
    /// One commit on `main` of these files, each a path and its text.
    pub fn new(path: PathBuf, files: &[(&str, &str)]) -> Self {
        fs::create_dir_all(&path).unwrap();
        let repo = Self(path);
        repo.sh("git init -q -b main");
        repo.commit(files);
        repo
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The path, for an argument.
    pub fn arg(&self) -> &str {
        self.0.to_str().unwrap()
    }

    /// Writes files, commits everything, and returns the commit.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (path, text) in files {
            let path = self.0.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        self.sh("git add -A; git commit -q --allow-empty -m Change; git rev-parse HEAD")
    }

    /// Runs a script there, which must succeed, and returns its output less the last line end.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut sh = clean("sh");
        for who in ["AUTHOR", "COMMITTER"] {
            sh.env(format!("GIT_{who}_NAME"), "Test")
                .env(format!("GIT_{who}_EMAIL"), "test@example.test");
        }
        sh.envs([
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "safe.directory"),
            ("GIT_CONFIG_VALUE_0", "*"),
        ]);
        finish(sh.args(["-ec", script]).current_dir(&self.0)).exits(0).stdout.trim_end().into()
    }

    /// Every branch but `main`.
    pub fn new_branches(&self) -> Vec<String> {
        let all = self.sh("git for-each-ref --format='%(refname:short)' refs/heads");
        all.lines().filter(|name| *name != "main").map(Into::into).collect()
    }

    /// A file of the commit that a receipt says was published.
    #[track_caller]
    pub fn published(&self, receipt: &serde_json::Value, path: &str) -> String {
        self.sh(&format!(
            "git show '{}:{path}'",
            receipt["publication"]["branch"].as_str().unwrap()
        ))
    }
}
