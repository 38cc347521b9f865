//! A change as files to lay on a workspace: from a stored patch, or from a verified commit.

use std::fs::{self, File};
use std::os::fd::AsFd;

use jail::change::{Change, ChangedFiles, Job, Report};
use jail::error::Context;
use jail::git::{Repo, file_of};
use jail::{Launcher, Needs, Session};
use monitor_client::Role;

use crate::lfs::Store;
use crate::{Checkout, Result, Uploads, VerifiedChange, Watch};

const ACTION: &str = "turn the change into files";

impl Checkout {
    /// `mask` is what stands for a credential in the patch, which was made on this commit.
    pub fn files_of_patch(
        &self,
        (patch, mask): (&[u8], &str),
        lfs_objects: &Uploads,
        jails: &dyn Launcher,
        watch: &Watch,
    ) -> Result<(ChangedFiles, Report)> {
        let (change, patch) =
            (Change::Patch { mask: mask.into() }, file_of(patch).context(ACTION)?);
        self.expand(&self.mirror.repo, (change, Some(patch)), lfs_objects, jails, watch)
    }

    /// They come from the very commit that would be pushed.
    pub fn files_of(
        &self,
        change: &VerifiedChange,
        jails: &dyn Launcher,
        watch: &Watch,
    ) -> Result<ChangedFiles> {
        let commit = Change::Commit(change.commit.id.clone());
        Ok(self.expand(&change.repo, (commit, None), &change.uploads, jails, watch)?.0)
    }

    fn expand(
        &self,
        repo: &Repo,
        (change, patch): (Change, Option<File>),
        lfs_objects: &Uploads,
        jails: &dyn Launcher,
        watch: &Watch,
    ) -> Result<(ChangedFiles, Report)> {
        let (work, files) = (self.mirror.cache.scratch()?, ChangedFiles::new().context(ACTION)?);
        let (known, new) =
            (Store::new(&self.mirror, &self.fetch_allow).folder()?, work.path().join("lfs"));
        fs::create_dir(&new)
            .and_then(|()| {
                lfs_objects
                    .objects()
                    .try_for_each(|(oid, content)| fs::write(new.join(oid), content))
            })
            .context(ACTION)?;
        let mut read = vec![known.clone(), self.objects(), repo.objects()];
        read.dedup();
        let descriptors = [&files.0].into_iter().chain(&patch).map(AsFd::as_fd).collect();
        let needs =
            Needs { role: Role::Change, read, write: vec![work.path().into()], descriptors };
        let job = Job {
            git_dir: repo.git_dir.clone(),
            base: self.commit().clone(),
            change,
            lfs_stores: vec![new, known],
            work: work.path().into(),
        };
        let report = Session::start(jails, &needs, ACTION, &|| watch.check())?
            .run(&job, |(), _| Ok(true))?;
        Ok((files, report))
    }
}
