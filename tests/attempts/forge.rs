//! A real Gitea that the host knows as a forge, and repositories to put on it.

use harness::{Host, Ran, Repo};
use sealed::gitea::{self, Gitea};

pub(crate) struct Forge {
    pub(crate) host: Host,
    pub(crate) gitea: Gitea,
}

impl Forge {
    pub(crate) fn start() -> Self {
        let host = Host::new();
        let gitea = Gitea::named(&host.path(""), sealed::address(10), &host.ca);
        host.names.set(gitea::HOST, [sealed::address(10)]);
        host.configure(&gitea.forge_table());
        Self { host, gitea }
    }

    /// Runs a script in a local repository, with the rights of the forge's owner.
    pub(crate) fn sh(&self, repo: &Repo, script: &str) -> String {
        repo.sh(&format!("{}; {script}", self.gitea.login_script()))
    }

    /// Makes `repo` a clone of a new repository on the forge, and returns that one's URL.
    pub(crate) fn put(&self, repo: &Repo, name: &str, private: bool) -> String {
        let url = self.gitea.add_repository(name, private);
        self.sh(repo, &format!("git remote add origin {url}; git push -q --tags origin main"));
        // Gitea notes the first push in the background. Until then, pull requests are a 404.
        harness::wait_for("the first push", || {
            let about = self.gitea.api_root("GET", &format!("/repos/acme/{name}"), "");
            about.contains(r#""empty":false"#).then_some(())
        });
        url
    }

    pub(crate) fn run(&self, url: &str, flags: &[&str], script: &str) -> Ran {
        let run = [&["run", "--json", "--repo", url], flags, &["--", "sh", "-ec", script]];
        self.host.runnerd(&run.concat())
    }
}
