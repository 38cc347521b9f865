//! The operatives of the ground.

use super::{Machine, Step, Waiting};
use crate::error::Result;
use crate::value::{Closure, Code, Env, Form, Procedure, Value, expected};

impl Machine<'_> {
    pub(super) fn form(&mut self, form: Form, operands: &Value, env: Env) -> Result<Step> {
        let malformed = || expected(usage(form), operands);
        let first = || operands.as_pair().ok_or_else(malformed);
        match form {
            Form::Quote => {
                let [form] = exactly(operands).ok_or_else(malformed)?;
                Ok(Step::Return(form.clone()))
            }
            Form::Sequence => self.sequence(operands, env),
            Form::And => self.connective(false, operands, env),
            Form::Or => self.connective(true, operands, env),
            Form::Cond => self.cond(operands, env),
            Form::If => {
                let without_alternative = || exactly(operands).map(|[a, b]| [a, b, &Value::Inert]);
                let [test, consequent, alternative] =
                    exactly(operands).or_else(without_alternative).ok_or_else(malformed)?;
                let (consequent, alternative) = (consequent.clone(), alternative.clone());
                Ok(self.wait(Waiting::If { consequent, alternative }, test, env))
            }
            Form::When | Form::Unless => {
                let (test, body) = first()?;
                let wanted = matches!(form, Form::When);
                Ok(self.wait(Waiting::When { wanted, body: body.clone() }, test, env))
            }
            Form::Lambda => {
                let (parameters, body) = first()?;
                Ok(Step::Return(lambda(parameters.clone(), body, env)))
            }
            Form::Vau => {
                let (parameters, rest) = first()?;
                let Some((caller @ (Value::Symbol(_) | Value::Ignore), body)) = rest.as_pair()
                else {
                    return Err(malformed());
                };
                let (parameters, caller, body) = (parameters.clone(), caller.clone(), body.clone());
                let closure = Closure { parameters, caller, body, env };
                Ok(Step::Return(Procedure::value(Code::Closure(closure), 0, None)))
            }
            Form::Define | Form::Destructure => {
                let (pattern, body) = first()?;
                if let (Form::Define, Some((name, parameters))) = (form, pattern.as_pair()) {
                    name.as_symbol().ok_or_else(malformed)?;
                    self.define(name, lambda(parameters.clone(), body, env.clone()), &env)?;
                    return Ok(Step::Return(Value::Inert));
                }
                let [expression] = exactly(body).ok_or_else(malformed)?;
                Ok(self.wait(Waiting::Define { pattern: pattern.clone() }, expression, env))
            }
            Form::Set => {
                if let Some([Value::Symbol(name), expression]) = exactly(operands) {
                    return Ok(self.wait(Waiting::Set { name: name.clone() }, expression, env));
                }
                let [target, pattern, expression] = exactly(operands).ok_or_else(malformed)?;
                let (pattern, expression) = (pattern.clone(), expression.clone());
                Ok(self.wait(Waiting::SetIn { pattern, expression }, target, env))
            }
            Form::Let => match first()? {
                (name @ Value::Symbol(_), rest) => {
                    let (bindings, body) = rest.as_pair().ok_or_else(malformed)?;
                    self.let_form(Some(name), bindings, body, env)
                }
                (bindings, body) => self.let_form(None, bindings, body, env),
            },
            Form::LetStar | Form::LetRec => {
                let (bindings, body) = first()?;
                let recursive = matches!(form, Form::LetRec);
                self.next_binding(recursive, bindings, body.clone(), Env::local(Some(&env)))
            }
            Form::Try => {
                let [expression, handler] = exactly(operands).ok_or_else(malformed)?;
                let waiting = Waiting::Try { handler: handler.clone(), base: self.operands.len() };
                Ok(self.wait(waiting, expression, env))
            }
        }
    }

    pub(super) fn sequence(&mut self, body: &Value, env: Env) -> Result<Step> {
        Ok(match split(body)? {
            None => Step::Return(Value::Inert),
            Some((last, Value::Nil)) => Step::Eval(last.clone(), env),
            Some((form, rest)) => self.wait(Waiting::Sequence { rest: rest.clone() }, form, env),
        })
    }

    pub(super) fn connective(&mut self, stops_at: bool, tests: &Value, env: Env) -> Result<Step> {
        Ok(match split(tests)? {
            None => Step::Return(Value::Bool(!stops_at)),
            Some((last, Value::Nil)) => Step::Eval(last.clone(), env),
            Some((test, rest)) => {
                self.wait(Waiting::Connective { stops_at, rest: rest.clone() }, test, env)
            }
        })
    }

    pub(super) fn cond(&mut self, clauses: &Value, env: Env) -> Result<Step> {
        let Some((clause, rest)) = split(clauses)? else { return Ok(Step::Return(Value::Inert)) };
        let (test, body) = clause.as_pair().ok_or_else(|| expected("(TEST BODY…)", clause))?;
        Ok(self.wait(Waiting::Cond { body: body.clone(), rest: rest.clone() }, test, env))
    }

    /// Calls a procedure of the bindings' names. With a `name`, the body can call it again.
    fn let_form(
        &mut self,
        name: Option<&Value>,
        mut bindings: &Value,
        body: &Value,
        env: Env,
    ) -> Result<Step> {
        let (mut patterns, mut expressions) = (Vec::new(), Vec::new());
        while let Some((first, rest)) = split(bindings)? {
            let [pattern, expression] = binding(first)?;
            patterns.push(pattern.clone());
            expressions.push(expression.clone());
            bindings = rest;
        }
        let home = if name.is_some() { Env::local(Some(&env)) } else { env.clone() };
        let procedure = lambda(Value::list(patterns), body, home.clone());
        if let Some(name) = name {
            self.define(name, procedure.clone(), &home)?;
        }
        let Value::Procedure(procedure) = procedure else { unreachable!("`lambda` makes one") };
        Ok(Step::Combine { procedure, wraps: 1, operands: Value::list(expressions), env })
    }

    pub(super) fn next_binding(
        &mut self,
        recursive: bool,
        bindings: &Value,
        body: Value,
        env: Env,
    ) -> Result<Step> {
        let Some((first, rest)) = split(bindings)? else { return self.sequence(&body, env) };
        let [pattern, expression] = binding(first)?;
        let (pattern, rest) = (pattern.clone(), rest.clone());
        Ok(self.wait(Waiting::Binding { recursive, pattern, rest, body }, expression, env))
    }
}

fn lambda(parameters: Value, body: &Value, env: Env) -> Value {
    let closure = Closure { parameters, caller: Value::Ignore, body: body.clone(), env };
    Procedure::value(Code::Closure(closure), 1, None)
}

fn binding(binding: &Value) -> Result<[&Value; 2]> {
    exactly(binding).ok_or_else(|| expected("(NAME VALUE), in round brackets", binding))
}

/// The first item and the rest of a list that is not empty.
fn split(list: &Value) -> Result<Option<(&Value, &Value)>> {
    match list {
        Value::Nil | Value::Pair(_) => Ok(list.as_pair()),
        _ => Err(expected("a list", list)),
    }
}

fn exactly<const N: usize>(mut list: &Value) -> Option<[&Value; N]> {
    let mut items = [list; N];
    for item in &mut items {
        (*item, list) = list.as_pair()?;
    }
    matches!(list, Value::Nil).then_some(items)
}

fn usage(form: Form) -> &'static str {
    match form {
        Form::And | Form::Or | Form::Sequence | Form::Cond => "a list",
        Form::Define => "NAME VALUE, or (NAME PARAMETER…) BODY…",
        Form::Destructure => "NAMES VALUE",
        Form::If => "TEST THEN ELSE",
        Form::Lambda => "PARAMETERS BODY…",
        Form::Let | Form::LetRec | Form::LetStar => "((NAME VALUE)…) BODY…",
        Form::Quote => "one form",
        Form::Set => "NAME VALUE, or ENVIRONMENT NAMES VALUE",
        Form::Try => "EXPRESSION HANDLER",
        Form::Unless | Form::When => "TEST BODY…",
        Form::Vau => "PARAMETERS ENVIRONMENT-NAME BODY…",
    }
}
