//! From the command line and the current folder to a session.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use agent_runtime::live::{MemoryFile, Provider, Workspace};
use agent_runtime::{
    AttemptFolder, Configuration, Error, Output, Package, Places, Receipt, Records, Result,
    Session, Start, Trace, User, World,
};

use crate::args::Flags;
use crate::console::{Console, notice};
use crate::signals::Signals;

pub(crate) struct Context {
    pub(crate) flags: Flags,
    pub(crate) places: Places,
    /// Keys that were given for this process alone, by the name of their variable.
    pub(crate) keys: BTreeMap<String, String>,
    pub(crate) signals: Signals,
}

/// What a command starts a session for.
#[derive(Default)]
pub(crate) struct Purpose<'a> {
    pub(crate) command: &'a str,
    pub(crate) task: Option<&'a str>,
    pub(crate) approves_all: bool,
    /// Whether a missing key is an error at once.
    pub(crate) needs_model: bool,
}

/// What is left of a session when it has ended.
pub(crate) struct Record {
    pub(crate) run_id: String,
    pub(crate) model: Option<String>,
    /// From the workspace's root.
    pub(crate) trace: String,
    root: PathBuf,
}

impl Context {
    pub(crate) fn new(flags: Flags, attempt: Option<PathBuf>) -> Result<Self> {
        let here = std::env::current_dir();
        let here = here
            .map_err(|cause| Error::Failed(format!("cannot find the current folder: {cause}")))?;
        let folder = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let home = folder("HOME").map(|home| home.canonicalize().unwrap_or(home));
        let root = match (&attempt, &flags.policy_baseline) {
            (Some(_), _) => &here,
            // A `jern.json` in a subfolder must not move what the baseline's paths start from.
            (None, Some(_)) => work_tree_of(&here, home.as_deref()),
            (None, None) => workspace_of(&here, home.as_deref()),
        };
        let places = Places {
            root: root.into(),
            user: folder("JERN_CONFIG_DIR").or(home.as_ref().map(|it| it.join(".config/jern"))),
            home,
            baseline: flags.policy_baseline.clone(),
            pins: flags.policy_trust.clone(),
            attempt,
            ..Places::default()
        };
        if root != here {
            notice(&format!("the workspace is {}", root.display()));
        }
        Ok(Self { flags, places, keys: BTreeMap::new(), signals: Signals::default() })
    }

    /// From here on, a signal only sets a flag.
    pub(crate) fn console(&self) -> Result<Console> {
        self.signals.catch()?;
        Ok(if self.places.attempt.is_some() {
            Console::mute()
        } else {
            Console::new(&self.signals)
        })
    }

    pub(crate) fn records(&self) -> Records {
        Records::of(&self.places.root)
    }

    /// The flags win over every file.
    pub(crate) fn configure(&self, user: &mut dyn User) -> Result<Configuration> {
        let mut configuration = Configuration::load(self.places.clone(), user)?;
        configuration.credentials.extend(self.keys.clone());
        let (settings, flags) = (&mut configuration.settings, &self.flags);
        settings.default_model = flags.model.clone().or(settings.default_model.take());
        settings.thinking_tokens = flags.think.or(settings.thinking_tokens);
        settings.reasoning_effort = flags.effort.or(settings.reasoning_effort);
        settings.budget.llm_calls = flags.budget.or(settings.budget.llm_calls);
        if self.signals.is_interrupted() { Err(Error::Interrupted) } else { Ok(configuration) }
    }

    /// That of `--agent`. Inside the workspace it is named from the root, where a replay looks.
    pub(crate) fn package(&self) -> Result<Option<Package>> {
        let Some(folder) = &self.flags.agent else { return Ok(None) };
        let mut package = Package::at(folder)?;
        let real = folder.canonicalize().unwrap_or_else(|_| folder.clone());
        package.name = match real.strip_prefix(&self.places.root).unwrap_or(&real).to_string_lossy()
        {
            name if matches!(&*name, "" | "default") => format!("./{name}"),
            name => name.into(),
        };
        Ok(Some(package))
    }

    pub(crate) fn start(
        &self,
        console: &mut (impl User + Clone + 'static),
        purpose: Purpose<'_>,
    ) -> Result<(Session, Record)> {
        let package = self.package()?.unwrap_or_default();
        let configuration = self.configure(console)?;
        let interrupt = &self.signals.interrupt;
        let model = Provider::new(&configuration, interrupt.clone());
        if purpose.needs_model {
            model.check()?;
        }
        let mut tools = Workspace::open(&configuration, &model, interrupt.clone(), console)?;
        tools.connect(&configuration)?.iter().for_each(|it| console.show(Output::Notice(it)));
        let attempt = self.places.attempt.as_deref().map(AttemptFolder::open).transpose()?;
        let (run_id, trace, file) = match &attempt {
            Some(folder) => {
                folder.new_trace().map(|(name, file)| (Records::run_id(), name, file))?
            }
            None => self.records().new_trace()?,
        };
        let start = Start {
            run_id: &run_id,
            command: purpose.command,
            task: purpose.task,
            package,
            approves_all: (purpose.approves_all || self.flags.auto) && attempt.is_none(),
            interrupt: interrupt.clone(),
        };
        let world = World {
            model: Box::new(model),
            tools: Box::new(tools),
            memory: Box::new(MemoryFile::new(&configuration)),
            user: Box::new(console.clone()),
            trace: Trace::new(file),
            attempt,
        };
        let model = world.model.name();
        let session = Session::start(configuration, world, start)?;
        Ok((session, Record { run_id, model, trace, root: self.places.root.clone() }))
    }
}

impl Record {
    pub(crate) fn receipt(&self) -> Result<Receipt> {
        receipt_of(&self.root.join(&self.trace), &self.trace)
    }
}

pub(crate) fn receipt_of(path: &Path, name: &str) -> Result<Receipt> {
    let file =
        File::open(path).map_err(|cause| Error::Invalid(format!("cannot read {name}: {cause}")))?;
    Receipt::of_trace(BufReader::new(file), name)
}

/// Ends the trace. The session's own error is the one that counts.
pub(crate) fn finish<T>(session: Session, result: Result<T>) -> Result<T> {
    let finished = session.finish(result.as_ref().err());
    result.and_then(|value| finished.map(|()| value))
}

/// The root of the work tree, so that starting in a subfolder does not shed its rules. Outside a
/// work tree, and where the home folder is one, it is the current folder.
fn work_tree_of<'a>(here: &'a Path, home: Option<&Path>) -> &'a Path {
    let mut folders = here.ancestors().take_while(|folder| Some(*folder) != home);
    folders.find(|folder| has(folder, ".git")).unwrap_or(here)
}

/// The work tree, or a nearer folder that has settings of its own.
fn workspace_of<'a>(here: &'a Path, home: Option<&Path>) -> &'a Path {
    let root = work_tree_of(here, home);
    let mut inside = here.ancestors().take_while(|folder| *folder != root);
    inside.find(|folder| has(folder, "jern.json")).unwrap_or(root)
}

fn has(folder: &Path, name: &str) -> bool {
    folder.join(name).symlink_metadata().is_ok()
}
