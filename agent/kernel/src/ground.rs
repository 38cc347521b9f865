//! The environment that holds the language's own names.

use crate::builtins;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::machine::Machine;
use crate::reader::read_forms;
use crate::value::{Env, Host, Meter, Value};

/// The procedures that call other procedures.
const LIBRARY: &str = include_str!("library.ikr");

thread_local! {
    static GROUND: Env = ground().expect("the library is part of this crate, and tested");
}

/// A new environment that holds the language's own names and nothing else. No program can change
/// what those names mean in another one.
pub fn environment() -> Env {
    GROUND.with(Env::child)
}

fn ground() -> Result<Env> {
    let ground = Env::local(None);
    builtins::install(&ground);
    let library = Env::local(Some(&ground));
    builtins::install_private(&library);
    let limits = Limits { time: std::time::Duration::MAX, memory: usize::MAX, ..Limits::default() };
    let mut host = NoHost;
    let mut machine = Machine::new(&mut host, Meter::start(limits, Default::default())?, None);
    for form in read_forms(None, LIBRARY, limits.memory)? {
        machine.eval(form, &library)?;
    }
    for name in library.names().iter().filter(|name| !name.starts_with('%')) {
        ground.define(name, library.lookup(name).unwrap_or_default());
    }
    library.freeze();
    ground.freeze();
    Ok(ground)
}

struct NoHost;

impl Host for NoHost {
    fn perform(&mut self, tag: &str, _: Value) -> Result<Value> {
        Err(Error::fatal(format!("the library performed {tag}")))
    }

    fn write_line(&mut self, _: &str) -> Result<()> {
        Err(Error::fatal("the library wrote a line"))
    }
}
