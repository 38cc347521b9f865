//! Applying a stored patch, in which a mask may stand for a credential.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use crate::Result;
use crate::git::records;
use crate::stage::Stage;

const SECTION: &[u8] = b"\ndiff --git ";

/// A patch, parted by whether the mask's text is in a file's section.
pub(super) struct Patch<'a> {
    sound: Vec<u8>,
    doubtful: Vec<(Vec<u8>, &'a [u8])>,
    /// Every path that it names legibly.
    pub(super) paths: BTreeSet<Vec<u8>>,
}

impl<'a> Patch<'a> {
    pub(super) fn read(text: &'a [u8], mask: &str, stage: &Stage) -> Result<Self> {
        let starts: Vec<_> = [0]
            .into_iter()
            .chain(text.find_iter(SECTION).map(|at| at + 1))
            .chain([text.len()])
            .collect();
        let sections = starts.windows(2).map(|ends| &text[ends[0]..ends[1]]);
        let (doubtful, sound): (Vec<_>, Vec<_>) =
            sections.partition(|section| section.contains_str(mask));
        let sound = sound.concat();
        let mut paths = BTreeSet::from_iter(paths_in(&sound, stage)?);
        let named = |section| Some((paths_in(section, stage).ok()?.pop()?, section));
        let doubtful: Vec<_> = doubtful.into_iter().filter_map(named).collect();
        paths.extend(doubtful.iter().map(|(path, _)| path.clone()));
        Ok(Self { sound, doubtful, paths })
    }

    /// Applies it to the index. A section that no longer fits leaves [`Self::paths`]. Returns the
    /// files that did not become what the gate saw.
    pub(super) fn apply(&mut self, stage: &Stage) -> Result<Vec<Vec<u8>>> {
        let apply = |text: &[u8]| {
            stage
                .git()
                .args(["apply", "--cached", "--allow-empty", "--whitespace=nowarn"])
                .run_with(text)
        };
        apply(&self.sound)?;
        let mut altered = Vec::new();
        for (path, section) in &self.doubtful {
            if apply(section).is_err() {
                self.paths.remove(path);
                continue;
            }
            let git = stage.git().args(["ls-files", "--stage", "-z", "--"]);
            let entry = git.args([crate::files::as_path(path)]).run()?;
            let header =
                section.lines().find(|line| line.starts_with(b"index ")).unwrap_or_default();
            if entry.fields().nth(1).is_some_and(|id| !header.contains_str([b"..", id].concat())) {
                altered.push(path.clone());
            }
        }
        Ok(altered)
    }
}

fn paths_in(patch: &[u8], stage: &Stage) -> Result<Vec<Vec<u8>>> {
    let counts = stage.git().args(["apply", "--numstat", "-z", "--allow-empty"]).run_with(patch)?;
    Ok(records(&counts)
        .filter_map(|record| Some(record.splitn_str(3, "\t").nth(2)?.into()))
        .collect())
}
