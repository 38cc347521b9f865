//! A commit in a throwaway repository. Agents read the mirror, so nothing enters it before the gate passes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use bstr::ByteSlice;

use super::Blob;
use crate::error::Context;
use crate::files::{self, Scratch};
use crate::git::{Git, Repo, records};
use crate::view::Kind;
use crate::{CommitId, Result, Watch};

/// A commit's message, and its author and committer.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct CommitText {
    pub message: String,
    pub author_name: String,
    pub author_email: String,
}

/// A path, and what to put there or nothing to delete it.
type Put<'a> = (&'a [u8], Option<&'a Blob>);

#[derive(Debug)]
pub struct Draft {
    pub repo: Repo,
    pub base: CommitId,
    pub commit: CommitId,
    _scratch: Scratch,
}

impl Draft {
    /// Commits on `base` of `mirror`, in a new folder of `work`. It reads only the trees above the paths.
    pub fn write(
        mirror: &Repo,
        work: &Path,
        base: &CommitId,
        puts: &[Put],
        text: &CommitText,
        watch: &Watch,
    ) -> Result<Self> {
        let scratch = Scratch::new(work)?;
        let repo = mirror.borrower(scratch.path(), base.is_sha256())?;
        let mut stream = tempfile::tempfile_in(work).context("write the commit")?;
        write_stream(BufWriter::new(&stream), base, puts, text)
            .and_then(|()| stream.rewind())
            .context("write the commit")?;
        let git = repo
            .git("write the commit", watch)
            .config("fastimport.unpackLimit", "0")
            .config("core.fsync", "none");
        let commit = CommitId::leading(
            &git.args(["fast-import", "--quiet", "--done", "--date-format=now"])
                .input_file(stream)
                .run()?,
        )?;
        Ok(Self { repo, base: base.clone(), commit, _scratch: scratch })
    }

    /// The one pack that holds the commit, unless the mirror has that very commit already.
    pub(super) fn pack(&self) -> io::Result<Option<File>> {
        let all = files::list(&self.repo.objects().join("pack"))?;
        let pack =
            all.into_iter().find(|path| path.extension().is_some_and(|found| found == "pack"));
        pack.map(File::open).transpose()
    }

    /// Each path that differs from the base with its lines, or none if it is binary; and the patch, if wanted.
    pub(super) fn diff(&self, with_patch: bool, watch: &Watch) -> Result<Diff> {
        let mut git = self.diff_tree(watch);
        if with_patch {
            git = git.args(["--binary", "--full-index"]);
        }
        let mut output = git.args([self.base.as_str(), self.commit.as_str()]).run()?;
        // An empty record parts the counts from the patch.
        let patch = output.find(b"\0\0").map_or_else(Vec::new, |at| output.split_off(at + 2));
        Ok(Diff { lines: records(&output).filter_map(parse_count).collect(), patch })
    }

    /// The repository is bare and has no `HEAD`, so no attribute can make text binary or the reverse.
    fn diff_tree<'a>(&self, watch: &'a Watch) -> Git<'a> {
        self.repo.git("count the changed lines", watch).args([
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            "--numstat",
        ])
    }
}

#[derive(Default)]
pub(super) struct Diff {
    pub(super) lines: HashMap<Vec<u8>, Option<u64>>,
    pub(super) patch: Vec<u8>,
}

fn parse_count(record: &[u8]) -> Option<(Vec<u8>, Option<u64>)> {
    let mut fields = record.splitn_str(3, "\t");
    let mut number = || fields.next()?.to_str().ok()?.parse::<u64>().ok();
    let lines = number().zip(number()).map(|(added, removed)| added + removed);
    Some((fields.next()?.to_vec(), lines))
}

fn write_stream(
    mut out: impl Write,
    base: &CommitId,
    puts: &[Put],
    text: &CommitText,
) -> io::Result<()> {
    let plain = |part: &str| part.replace(|c: char| c.is_control() || c == '<' || c == '>', "");
    writeln!(
        out,
        "commit refs/heads/draft\nmark :1\ncommitter {} <{}> now",
        plain(&text.author_name),
        plain(&text.author_email)
    )?;
    write_data(&mut out, format!("{}\n", text.message.replace('\0', "").trim_end()).as_bytes())?;
    writeln!(out, "from {base}")?;
    // Deletions come first, because a file may take a folder's place or the reverse.
    for (path, _) in puts.iter().filter(|(_, blob)| blob.is_none()) {
        writeln!(out, "D {}", quoted(path))?;
    }
    for (path, blob) in puts.iter().filter_map(|&(path, blob)| Some((path, blob?))) {
        let mode = match blob.kind {
            Kind::Link => "120000",
            Kind::Executable => "100755",
            _ => "100644",
        };
        writeln!(out, "M {mode} inline {}", quoted(path))?;
        write_data(&mut out, &blob.bytes)?;
    }
    writeln!(out, "\nget-mark :1\ndone")?;
    out.flush()
}

fn write_data(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    writeln!(out, "data {}", bytes.len())?;
    out.write_all(bytes)?;
    writeln!(out)
}

/// Every byte in octal, so that no name can be read as a command.
fn quoted(path: &[u8]) -> String {
    let escapes: String = path.iter().map(|byte| format!("\\{byte:03o}")).collect();
    format!("\"{escapes}\"")
}
