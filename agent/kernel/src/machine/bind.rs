//! Matches a tree of parameters against a value.

use std::rc::Rc;

use super::Machine;
use crate::error::{Error, Result};
use crate::value::{Env, Name, Value, expected};

impl Machine<'_> {
    pub(super) fn bind(
        &mut self,
        pattern: &Value,
        value: Value,
        env: &Env,
        store: fn(&Env, &Rc<Name>, Value),
    ) -> Result<()> {
        let (mut next, mut later) = (Some((pattern, &value)), Vec::new());
        while let Some(part) = next.take().or_else(|| later.pop()) {
            self.meter.tick()?;
            match part {
                (Value::Symbol(name), value) => store(env, name, value.clone()),
                (Value::Ignore, _) | (Value::Nil, Value::Nil) => {}
                (Value::Pair(pattern), Value::Pair(value)) => {
                    later.push((&pattern.cdr, &value.cdr));
                    next = Some((&pattern.car, &value.car));
                }
                (Value::Pair(_) | Value::Nil, _) => {
                    return Err(expected(&format!("values for {}", pattern.brief()), &value));
                }
                (other, _) => return Err(expected("a name to bind", other)),
            }
        }
        Ok(())
    }

    /// Binds in an environment that exists already, if this evaluation may change it.
    pub(super) fn define(&mut self, pattern: &Value, value: Value, env: &Env) -> Result<()> {
        if !env.is_writable_from(self.writable.as_ref()) {
            return Err(Error::new(format!(
                "cannot change `{}`, as its environment is read-only here: \
                 `define` a name of your own, or keep shared state in a vector",
                pattern.brief()
            )));
        }
        if let (Value::Symbol(name), Value::Procedure(procedure)) = (pattern, &value) {
            procedure.name.get_or_init(|| name.clone());
        }
        self.bind(pattern, value, env, Env::assign)
    }
}
