//! Putting the content of LFS files in the place of their pointers.

use std::fs::File;
use std::io;

use rustix::fs::OFlags;

use super::build::Builder;
use super::size::on_disk;
use super::{Facts, LargeFile, Provide};
use crate::error::Context;
use crate::pointer::{FILTER, Pointer};
use crate::view::View;
use crate::{FileRead, Result, files};

const ACTION: &str = "fill the LFS files";

impl Builder<'_> {
    /// Fills the LFS files among `paths` whose objects can be had, and adds the others to the facts.
    pub(super) fn fill_lfs_files(
        &self,
        paths: &[&[u8]],
        facts: &mut Facts,
    ) -> Result<Vec<Pointer>> {
        if !facts.lfs || paths.is_empty() {
            return Ok(Vec::new());
        }
        let top = File::open(&self.tree).context(ACTION)?;
        let all = self.find_pointers(paths, &View::of(&top).context(ACTION)?)?;
        facts.size =
            all.iter().map(|file| on_disk(file.pointer.size)).fold(facts.size, u64::saturating_add);
        self.check_budget(facts.size)?;
        let wanted = Provide(all.iter().map(|file| file.pointer.clone()).collect());
        self.supervisor.ask(wanted, io::empty())?;
        let mut filled = Vec::new();
        for file in all {
            let Some(object) = file.pointer.find_in(&self.job.lfs_store) else {
                facts.lfs_missing.push(file);
                continue;
            };
            let target = files::open_beneath(&top, &file.path, OFlags::WRONLY | OFlags::TRUNC);
            let mut target = File::from(target.context(ACTION)?);
            File::open(object)
                .and_then(|mut object| io::copy(&mut object, &mut target))
                .context(ACTION)?;
            filled.push(file.pointer);
        }
        Ok(filled)
    }

    fn find_pointers(&self, paths: &[&[u8]], tree: &View) -> Result<Vec<LargeFile>> {
        let mut found = Vec::new();
        for (path, filter) in paths.iter().zip(self.git().filters(&["--cached"], paths)?) {
            if filter == FILTER
                && let FileRead::Bytes(text) =
                    tree.read_file(path, Pointer::MAX_BYTES).context(ACTION)?
            {
                found.extend(
                    Pointer::parse(&text).map(|pointer| LargeFile { path: path.to_vec(), pointer }),
                );
            }
        }
        Ok(found)
    }
}
