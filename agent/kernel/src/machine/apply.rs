//! Evaluates a call's operands, and runs the procedure.

use std::rc::Rc;

use super::{Machine, Step, Waiting, call, named};
use crate::builtins::{display_all, list};
use crate::error::{Error, Result};
use crate::value::{Args, Code, Control, Env, Meter, Procedure, Value, expected};

impl Machine<'_> {
    pub(super) fn combine(
        &mut self,
        procedure: Rc<Procedure>,
        wraps: usize,
        operands: Value,
        env: Env,
    ) -> Result<Step> {
        if wraps > 0 {
            return self.next_operand(procedure, wraps, self.operands.len(), &operands, env);
        }
        match &procedure.code {
            Code::Closure(closure) => {
                let local = Env::local(Some(&closure.env));
                self.bind(&closure.parameters, operands, &local, Env::initialize)
                    .map_err(|error| named(procedure.name(), error))?;
                self.bind(&closure.caller, Value::Env(env), &local, Env::initialize)?;
                self.sequence(&closure.body, local)
            }
            Code::Form(form) => {
                self.form(*form, &operands, env).map_err(|error| named(procedure.name(), error))
            }
            _ => {
                let args = operands.to_vec().ok_or_else(|| expected("a list", &operands))?;
                self.apply(&procedure, &args, env)
            }
        }
    }

    /// Goes on evaluating the operands from `rest`, and makes the call after the last.
    pub(super) fn next_operand(
        &mut self,
        procedure: Rc<Procedure>,
        wraps: usize,
        base: usize,
        mut rest: &Value,
        env: Env,
    ) -> Result<Step> {
        while let Some((operand, after)) = rest.as_pair() {
            if let Value::Pair(_) = operand {
                let waiting = Waiting::Operand { procedure, wraps, base, rest: after.clone() };
                return Ok(self.wait(waiting, operand, env));
            }
            self.meter.tick()?;
            let value = self.atom(operand, &env)?;
            self.operands.push(value);
            rest = after;
        }
        if !matches!(rest, Value::Nil) {
            return Err(named(procedure.name(), expected("a list of operands", rest)));
        }
        let args = self.operands.split_off(base);
        if wraps == 1 {
            return self.apply(&procedure, &args, env);
        }
        Ok(Step::Combine { procedure, wraps: wraps - 1, operands: Value::list(args), env })
    }

    fn apply(&mut self, procedure: &Rc<Procedure>, args: &[Value], env: Env) -> Result<Step> {
        let named = |error| named(procedure.name(), error);
        match &procedure.code {
            Code::Primitive(function, least, most) => {
                check_count(args, *least, *most).map_err(named)?;
                function(Args(args), &mut self.meter).map(Step::Return).map_err(named)
            }
            Code::Native(function) => {
                self.meter.in_host(|| function(self.host, args)).map(Step::Return)
            }
            Code::Control(control) => self.control(*control, Args(args), env, named),
            Code::Closure(closure)
                if matches!(closure.caller, Value::Ignore)
                    && is_flat(&closure.parameters, args) =>
            {
                let local = Env::local(Some(&closure.env));
                for (parameter, arg) in closure.parameters.iter().zip(args) {
                    self.bind(parameter, arg.clone(), &local, Env::initialize)?;
                }
                self.sequence(&closure.body, local)
            }
            Code::Closure(_) | Code::Form(_) => {
                let (procedure, operands) = (procedure.clone(), Value::list(args.to_vec()));
                Ok(Step::Combine { procedure, wraps: 0, operands, env })
            }
        }
    }

    /// An error of the host's, or one that the program raises, is passed on without a name.
    fn control(
        &mut self,
        control: Control,
        args: Args<'_>,
        env: Env,
        named: impl Fn(Error) -> Error + Copy,
    ) -> Result<Step> {
        let takes = |least, most| check_count(&args, least, most).map_err(named);
        match control {
            Control::Apply => {
                takes(2, usize::MAX)?;
                spread(args, env, &mut self.meter).map_err(named)
            }
            Control::CurrentEnvironment => takes(0, 0).map(|()| Step::Return(Value::Env(env))),
            Control::Eval => {
                takes(1, 2)?;
                let given = args.optional(1, Args::env).map_err(named)?;
                Ok(Step::Eval(args[0].clone(), given.cloned().unwrap_or(env)))
            }
            Control::Error | Control::Raise => {
                let is_raise = matches!(control, Control::Raise);
                takes(1, if is_raise { 1 } else { usize::MAX })?;
                let message = display_all(&args, &mut self.meter)?;
                self.raised = is_raise.then(|| args[0].clone());
                Err(Error::new(message))
            }
            Control::Perform => {
                takes(2, 2)?;
                let Value::Effect(tag) = &args[0] else {
                    return Err(named(expected("the tag of an effect", &args[0])));
                };
                let answer =
                    self.meter.in_host(|| self.host.perform(tag.as_str(), args[1].clone()));
                answer.map(Step::Return)
            }
            Control::WriteLine => {
                let line = display_all(&args, &mut self.meter)?;
                self.meter.in_host(|| self.host.write_line(&line))?;
                Ok(Step::Return(Value::Inert))
            }
        }
    }
}

/// `(apply f list)`, Kernel's `(apply f list env)`, and Scheme's `(apply f first … list)`.
fn spread(args: Args<'_>, env: Env, meter: &mut Meter) -> Result<Step> {
    let (env, last) = match &*args {
        [_, _, Value::Env(given)] => (given.clone(), 1),
        _ => (env, args.len() - 1),
    };
    let list =
        if args[last].is_list() { args[last].clone() } else { list(args.items(last)?, meter)? };
    let list = args[1..last].iter().rfold(list, |rest, first| Value::cons(first.clone(), rest));
    call(&args[0], list, env)
}

/// Whether there is exactly one name for each argument, so that no list of them is needed.
fn is_flat(mut parameters: &Value, args: &[Value]) -> bool {
    for _ in args {
        let Some((Value::Symbol(_), rest)) = parameters.as_pair() else { return false };
        parameters = rest;
    }
    matches!(parameters, Value::Nil)
}

fn check_count(args: &[Value], least: usize, most: usize) -> Result<()> {
    let wanted = match args.len() {
        count if (least..=most).contains(&count) => return Ok(()),
        _ if least == most => least.to_string(),
        _ if most == usize::MAX => format!("{least} or more"),
        _ => format!("{least} to {most}"),
    };
    let noun = if wanted == "1" { "argument" } else { "arguments" };
    Err(Error::new(format!("expected {wanted} {noun}, got {}", args.len())))
}
