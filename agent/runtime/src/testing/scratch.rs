//! One test's workspace, and the procedures through which the test reaches it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use agent_kernel::{Env, Value as Kernel};
use serde_json::Value;
use tempfile::TempDir;

use super::fixtures::Fixtures;
use crate::error::{Error, Result};
use crate::folder::{Folder, SHARED};
use crate::rules::{is_served, tool_names};
use crate::source::MAX_SOURCE_BYTES;
use crate::world::{Model, User};

/// A session reads them when it starts, so a test that writes one is started again.
const CONFIGURATION: [&str; 3] = ["jern.json", ".jern/policy.ikr", ".jern/skills.ikr"];

pub(super) struct Scratch {
    pub(super) folder: TempDir,
    pub(super) fixtures: Rc<RefCell<Fixtures>>,
    pub(super) events: RefCell<Vec<Kernel>>,
    pub(super) tests: RefCell<Vec<(String, Kernel)>>,
    /// The files of [`CONFIGURATION`] that the test has written.
    pub(super) configuration: RefCell<BTreeMap<String, String>>,
}

impl Scratch {
    pub(super) fn new(
        fixtures: Rc<RefCell<Fixtures>>,
        configuration: BTreeMap<String, String>,
    ) -> Result<Self> {
        let folder = TempDir::with_prefix("runnerd-agent-test-");
        let scratch = Self {
            folder: folder.map_err(Error::cannot("make a workspace for the test"))?,
            fixtures,
            events: RefCell::default(),
            tests: RefCell::default(),
            configuration: configuration.clone().into(),
        };
        configuration.iter().try_for_each(|(path, text)| scratch.write(path, text))?;
        Ok(scratch)
    }

    pub(super) fn define(self: &Rc<Self>, env: &Env) {
        type Native = fn(&Scratch, &[Kernel]) -> Result<Kernel>;
        let natives: [(&str, Native); 7] = [
            ("%is-tool", |_, args| {
                text(args, 0).map(|it| (is_served(it) || tool_names().contains(&it)).into())
            }),
            ("trajectory", |it, _| Ok(Kernel::list(it.events.borrow().clone()))),
            ("setup-file", |it, args| it.set_up(text(args, 0)?, text(args, 1)?).map(inert)),
            ("%read-file", |it, args| it.read(text(args, 0)?)),
            ("%open-fixtures", |it, args| it.fixtures.borrow_mut().open(text(args, 0)?).map(inert)),
            ("%close-fixtures", |it, _| it.fixtures.borrow_mut().close().map(inert)),
            ("%add-test", |it, args| {
                let test = (text(args, 0)?.into(), args.get(1).cloned().unwrap_or(Kernel::Nil));
                it.tests.borrow_mut().push(test);
                Ok(Kernel::Inert)
            }),
        ];
        for (name, native) in natives {
            // The tests hold the environment, so it must not hold them.
            let scratch = Rc::downgrade(self);
            let apply = move |args: &[Kernel]| match scratch.upgrade() {
                Some(scratch) => native(&scratch, args),
                None => Err(Error::Failed("the test has ended".into())),
            };
            let located = |error: Error| agent_kernel::Error::fatal(error.to_string());
            env.define(name, Kernel::native(name, move |_, args| apply(args).map_err(located)));
        }
    }

    fn set_up(&self, path: &str, text: &str) -> Result<()> {
        let path = path.trim_start_matches("./");
        if CONFIGURATION.contains(&path) {
            let earlier = self.configuration.borrow_mut().insert(path.into(), text.into());
            if earlier.is_none_or(|earlier| earlier != text) {
                return Err(Error::Failed(format!("a test can set up {path} only once")));
            }
        }
        self.write(path, text)
    }

    fn write(&self, path: &str, text: &str) -> Result<()> {
        let (folder, name) = Folder::root(self.folder.path())?.make_way(path)?;
        folder.replace(name, text.as_bytes(), SHARED)
    }

    fn read(&self, path: &str) -> Result<Kernel> {
        let bytes = Folder::root(self.folder.path())?.read_below(path, MAX_SOURCE_BYTES)?;
        let bytes = bytes.ok_or_else(|| Error::Failed(format!("{path} does not exist")))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned().into())
    }
}

impl Model for Rc<RefCell<Fixtures>> {
    fn name(&self) -> Option<String> {
        None
    }

    fn call(&mut self, request: &Value, _: &mut dyn User) -> Result<Value> {
        self.borrow_mut().answer(request)
    }
}

fn text(args: &[Kernel], at: usize) -> Result<&str> {
    let text = args.get(at).and_then(Kernel::as_str);
    text.ok_or_else(|| Error::Failed(format!("argument {} must be a string", at + 1)))
}

fn inert((): ()) -> Kernel {
    Kernel::Inert
}
