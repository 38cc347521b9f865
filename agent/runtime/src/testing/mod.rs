//! Runs a package's `test/*.ikr`: each `deftest` in a new session and a temporary workspace, with
//! real tools and with the model answered from fixtures.

mod fixtures;
mod scratch;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use agent_kernel::Value as Kernel;
use tempfile::TempDir;

use self::fixtures::Fixtures;
use self::scratch::Scratch;
use crate::config::{Configuration, Places};
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::live::{MemoryFile, Provider, Workspace};
use crate::session::{Session, Start};
use crate::source::{EJECTED, Package, Source};
use crate::trace::Trace;
use crate::world::{Model, Nobody, World};

const HELPERS: &str = include_str!("../../kernel/testing.ikr");
/// Once for each file of the configuration, and once more.
const MAX_STARTS: usize = 4;

pub struct Test {
    pub name: String,
    pub failure: Option<String>,
}

struct Suite<'a> {
    package: Package,
    fixtures: Rc<RefCell<Fixtures>>,
    /// It knows which variables hold keys, which no test's command may see.
    provider: Provider,
    interrupt: &'a Arc<AtomicBool>,
}

/// Without a folder, it is the default agent's suite. To record is to call the configured model and
/// write the fixtures anew. `report` gets each test when it has run.
pub fn run(
    folder: Option<&Path>,
    configuration: &Configuration,
    records: bool,
    interrupt: &Arc<AtomicBool>,
    report: &mut dyn FnMut(Test) -> Result<()>,
) -> Result<()> {
    let Some(folder) = folder else {
        if records {
            let advice = "run `runnerd agent eject`, and then `test agents/default --record`";
            return Err(Error::Invalid(format!("the built-in fixtures cannot change; {advice}")));
        }
        let copy = TempDir::new().map_err(Error::cannot("copy the default agent"))?;
        Package::eject(copy.path())?;
        return run(Some(&copy.path().join(EJECTED)), configuration, false, interrupt, report);
    };
    let provider = || Provider::new(configuration, interrupt.clone());
    if records {
        provider().check()?;
    }
    let live = records.then(|| Box::new(provider()) as Box<dyn Model>);
    let tests = folder.join("test");
    let fixtures = Rc::new(Fixtures::new(tests.clone(), live).into());
    let suite = Suite { package: Package::at(folder)?, fixtures, provider: provider(), interrupt };
    let names = Folder::open(folder)?.child("test")?.map(|it| it.names()).transpose()?;
    let mut has_tests = false;
    for name in names.iter().flatten().filter(|name| name.ends_with(".ikr")) {
        let source = Source::at(&tests.join(name))?;
        let (_, scratch) = suite.load(&source, BTreeMap::new())?;
        for (index, (name, _)) in scratch.tests.take().into_iter().enumerate() {
            has_tests = true;
            match suite.run_test(&source, index) {
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                ran => report(Test { name, failure: ran.err().map(|error| error.to_string()) })?,
            }
        }
    }
    let none = || Error::Invalid(format!("{} has no .ikr file with a deftest", tests.display()));
    has_tests.then_some(()).ok_or_else(none)
}

impl Suite<'_> {
    fn run_test(&self, source: &Source, index: usize) -> Result<()> {
        let (mut configuration, mut starts) = (BTreeMap::new(), 0);
        loop {
            let (mut session, scratch) = self.load(source, configuration.clone())?;
            let test = scratch.tests.take().into_iter().nth(index);
            let (_, test) = test.ok_or_else(|| Error::Failed("it is not always defined".into()))?;
            let ended = session.call(&test).map(drop);
            let (failure, written) =
                (self.fixtures.borrow_mut().reset(), scratch.configuration.take());
            starts += 1;
            match (ended, failure) {
                (Err(Error::Interrupted), _) => return Err(Error::Interrupted),
                _ if written != configuration && starts < MAX_STARTS => configuration = written,
                (_, Some(failure)) => return Err(Error::Failed(failure)),
                (ended, None) => return ended,
            }
        }
    }

    /// Evaluates the file, which only collects its tests.
    fn load(
        &self,
        source: &Source,
        configuration: BTreeMap<String, String>,
    ) -> Result<(Session, Rc<Scratch>)> {
        let scratch = Rc::new(Scratch::new(self.fixtures.clone(), configuration)?);
        let root =
            scratch.folder.path().canonicalize().map_err(Error::cannot("find the workspace"))?;
        let places = Places { root, trusts_all: true, ..Places::default() };
        let configuration = Configuration::load(places, &mut Nobody)?;
        let interrupt = self.interrupt.clone();
        let tools =
            Workspace::open(&configuration, &self.provider, interrupt.clone(), &mut Nobody)?;
        let observer = scratch.clone();
        let world = World {
            model: Box::new(self.fixtures.clone()),
            tools: Box::new(tools),
            memory: Box::new(MemoryFile::new(&configuration)),
            user: Box::new(Nobody),
            trace: Trace::observed(move |event| {
                observer.events.borrow_mut().push(Kernel::from_json(&event));
                Ok(())
            }),
            attempt: None,
        };
        let package = self.package.clone();
        let start = Start {
            run_id: "",
            command: "test",
            task: None,
            package,
            approves_all: true,
            interrupt,
        };
        let mut session = Session::start(configuration, world, start)?;
        let helpers = Source { name: "testing.ikr".into(), text: HELPERS.into() };
        session.load_beside(|env| scratch.define(env), &[&helpers, source])?;
        Ok((session, scratch))
    }
}
