//! A throwaway repository for real attempts.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use attempt::{Job, Request};
use tempfile::TempDir;

pub(super) struct Sample(TempDir);

impl Sample {
    /// One commit of these files, each a path and its text. `parent` is in the state directory,
    /// since root's temporary folder may be closed to the supervisor.
    pub(super) fn new(parent: &Path, files: &[(&str, &str)]) -> Result<Self> {
        let sample = Self(
            TempDir::with_prefix_in("runnerd-sample-", parent)
                .context("make a temporary folder")?,
        );
        for (path, text) in files {
            let path = sample.0.path().join(path);
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(path, text)?;
        }
        sample.git(&["init", "--quiet", "--initial-branch=main"])?;
        sample.git(&["add", "--all"])?;
        sample.git(&[
            "-c",
            "user.name=runnerd",
            "-c",
            "user.email=runnerd@localhost",
            "commit",
            "-qmStart",
        ])?;
        Ok(sample)
    }

    pub(super) fn git(&self, arguments: &[&str]) -> Result<String> {
        let mut git = Command::new("git");
        git.env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        let output = git
            .args(arguments)
            .current_dir(&self.0)
            .output()
            .context("run git; is it installed?")?;
        ensure!(
            output.status.success(),
            "git failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// An attempt that runs a shell script.
    pub(super) fn job(&self, task: &str, script: &str) -> Job {
        let request = Request {
            repo: self.0.path().display().to_string(),
            task: Some(task.into()),
            command: ["sh", "-c", script].map(Into::into).into(),
            ..Request::default()
        };
        Job { caller: Some(super::actor()), ..Job::new(request) }
    }
}
