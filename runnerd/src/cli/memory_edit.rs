//! Where `runnerd memory edit` gets the new text: a file, standard input, or the user's editor.

use std::fs::Permissions;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use attempt::Needs;
use monitor_client::{Child, NamedCommand, Output};
use store::Memory;
use tempfile::Builder;

use super::{bad_input, reading};

const DRAFT: &str = "memory.json";

pub(super) enum Edit {
    Text(Vec<u8>),
    /// The editor is root's, so it works in a folder of root's, which the supervisor cannot enter.
    Editor {
        name: String,
        folder: PathBuf,
    },
}

impl Edit {
    pub(super) fn new(file: Option<&Path>) -> Result<Self> {
        Ok(match file.or_else(|| (!io::stdin().is_terminal()).then_some("-".as_ref())) {
            Some(file) => Self::Text(read(file)?),
            None => {
                let named = |name| std::env::var(name).ok().filter(|editor| !editor.is_empty());
                let name =
                    named("VISUAL").or_else(|| named("EDITOR")).unwrap_or_else(|| "vi".into());
                // Under /tmp, the supervisor could make the folder again with a link in it.
                let folder = match rustix::process::geteuid().is_root() {
                    true => Path::new(sandbox::RUN_FOLDER).join(attempt::new_id("memory")),
                    false => {
                        Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?.keep()
                    }
                };
                Self::Editor { name, folder }
            }
        })
    }

    pub(super) fn needs(&self) -> Needs {
        let Self::Editor { name, folder } = self else { return Needs::default() };
        let mut needs = reading([&folder.join(DRAFT)]);
        (needs.bounds.output, needs.bounds.commands) =
            (Some(folder.into()), commands(name, folder).into());
        needs
    }

    /// An edit that cannot be stored stays in the state directory.
    pub(super) fn apply(
        self,
        given: &Memory,
        state: &Path,
        save: impl Fn(&[u8]) -> Result<bool>,
    ) -> Result<bool> {
        let (name, folder) = match self {
            Self::Text(bytes) => return save(&bytes),
            Self::Editor { name, folder } => (name, folder),
        };
        writeln!(Output::new(&folder)?.create(DRAFT)?, "{}", serde_json::to_string_pretty(given)?)?;
        let [editor, removal] = commands(&name, &folder);
        let (status, edited) = (run(&editor)?, monitor_client::read(&folder.join(DRAFT)));
        run(&removal)?;
        ensure!(status.success(), "the editor ({name}) ended with {status}; nothing was stored");
        let edited = edited?;
        save(&edited).or_else(|error| {
            let (mut file, kept) =
                Builder::new().prefix("memory-").suffix(".json").tempfile_in(state)?.keep()?;
            file.write_all(&edited)?;
            Err(error).context(format!(
                "nothing was stored; mend {} and pass it with --file",
                kept.display()
            ))
        })
    }
}

/// The editor, and what removes its folder. Through the shell, as git does, since an editor's
/// command often has arguments.
fn commands(editor: &str, folder: &Path) -> [NamedCommand; 2] {
    [format!("{editor} \"$1/{DRAFT}\""), r#"rm -r "$1""#.into()].map(|script| NamedCommand {
        program: "sh".into(),
        arguments: vec!["-c".into(), script.into(), "sh".into(), folder.into()],
        folder: None,
        interactive: true,
    })
}

fn run(command: &NamedCommand) -> io::Result<ExitStatus> {
    let child = Child::named(command, None, io::stdout().as_fd())?;
    loop {
        if let Some(status) = child.wait(Duration::MAX)? {
            return Ok(status);
        }
    }
}

/// Reads one byte past the limit, which is enough to refuse the file.
fn read(file: &Path) -> attempt::Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), Memory::MAX_BYTES as u64 + 1);
    let read = match file.to_str() {
        Some("-") => io::stdin().take(limit).read_to_end(&mut bytes),
        _ => std::fs::File::open(file).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    read.map(|_| bytes)
        .map_err(|cause| bad_input(format!("cannot read {}: {cause}", file.display())))
}
