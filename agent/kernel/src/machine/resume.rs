//! What each frame does when its value arrives.

use super::{Machine, Step, Waiting, call, named};
use crate::error::{Error, Result};
use crate::value::{Env, Value, expected};

impl Machine<'_> {
    pub(super) fn resume(&mut self, waiting: Waiting, env: Env, value: Value) -> Result<Step> {
        let inert = |()| Step::Return(Value::Inert);
        match waiting {
            Waiting::Operator { operands } => self.operate(value, operands, env),
            Waiting::Operand { procedure, wraps, base, rest } => {
                self.operands.push(value);
                self.next_operand(procedure, wraps, base, &rest, env)
            }
            Waiting::Sequence { rest } => self.sequence(&rest, env),
            Waiting::If { consequent, alternative } => {
                Ok(Step::Eval(if test(&value)? { consequent } else { alternative }, env))
            }
            Waiting::When { wanted, body } if test(&value)? == wanted => self.sequence(&body, env),
            Waiting::When { .. } => Ok(inert(())),
            Waiting::Cond { body, .. } if test(&value)? => self.sequence(&body, env),
            Waiting::Cond { rest, .. } => self.cond(&rest, env),
            Waiting::Connective { stops_at, rest } if test(&value)? != stops_at => {
                self.connective(stops_at, &rest, env)
            }
            Waiting::Connective { .. } | Waiting::Try { .. } => Ok(Step::Return(value)),
            Waiting::Define { pattern } => self.define(&pattern, value, &env).map(inert),
            Waiting::Set { name } => {
                let found = env.find(&name).map(|(holder, _)| holder);
                let name = Value::Symbol(name);
                let Some(holder) = found else {
                    return Err(Error::new(format!("set!: `{}` is not defined", name.brief())));
                };
                self.define(&name, value, holder).map(inert)
            }
            Waiting::SetIn { pattern, expression } => {
                let Value::Env(target) = value else {
                    return Err(named("set!", expected("an environment", &value)));
                };
                self.push(Waiting::Define { pattern }, target);
                Ok(Step::Eval(expression, env))
            }
            Waiting::Binding { recursive, pattern, rest, body } => {
                let env = if recursive { env } else { Env::local(Some(&env)) };
                self.define(&pattern, value, &env)?;
                self.next_binding(recursive, &rest, body, env)
            }
            Waiting::Handler { error } => {
                call(&value, Value::list([error]), env).map_err(|error| named("try", error))
            }
        }
    }
}

/// As in R-1RK, no other value is true or false. So a missing key, which is `:null`, never passes
/// a policy's test by accident.
fn test(value: &Value) -> Result<bool> {
    value.as_bool().ok_or_else(|| expected("#t or #f from a test", value))
}
