//! The ways in which a host starts an evaluation.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::error::Result;
use crate::limits::Limits;
use crate::machine::Machine;
use crate::reader::read_forms;
use crate::value::{Env, Host, Meter, Value};

/// Limits and an interrupt flag. Each method is one evaluation, with the whole of the limits.
///
/// Of the environments that the host made, an evaluation can change only the one that it starts
/// in. That holds even while it runs a procedure which was defined in another.
#[derive(Clone, Debug, Default)]
pub struct Interpreter {
    pub limits: Limits,
    /// While this is set, an evaluation ends with `ErrorKind::Interrupted`. The host clears it.
    pub interrupt: Arc<AtomicBool>,
}

impl Interpreter {
    /// Evaluates each form of `source` in `env`, and returns the value of the last. If any form is
    /// malformed, none is evaluated. `file` is only a name for errors.
    pub fn load(&self, host: &mut dyn Host, env: &Env, file: &str, source: &str) -> Result<Value> {
        let forms = read_forms(Some(file), source, self.limits.memory)?;
        let mut machine = self.machine(host, Some(env.clone()))?;
        forms.into_iter().try_fold(Value::Inert, |_, form| machine.eval(form, env))
    }

    /// Calls a procedure with arguments that are not evaluated again. The evaluation starts in the
    /// environment in which the procedure was defined.
    pub fn call(&self, host: &mut dyn Host, procedure: &Value, args: Vec<Value>) -> Result<Value> {
        self.machine(host, procedure.home())?.call(procedure, args)
    }

    fn machine<'a>(&self, host: &'a mut dyn Host, writable: Option<Env>) -> Result<Machine<'a>> {
        Ok(Machine::new(host, Meter::start(self.limits, self.interrupt.clone())?, writable))
    }
}
