//! Procedures, and the host that they reach the world through.

use std::cell::OnceCell;
use std::rc::Rc;

use super::heap::{self, Name, Pending};
use super::{Args, Env, Meter, Value};
use crate::error::Result;

/// All that a program can do besides computing.
///
/// Source can catch an [`Error::new`](crate::Error::new) that a method returns, and cannot catch
/// an [`Error::fatal`](crate::Error::fatal). A method may start another evaluation with `self`.
pub trait Host {
    /// Answers `(perform TAG VALUE)`. `tag` is a name that was given to [`Env::define_effect`].
    fn perform(&mut self, tag: &str, value: Value) -> Result<Value>;

    /// Answers `(Console.write-line …)`. The text is the program's, control characters included.
    fn write_line(&mut self, text: &str) -> Result<()>;
}

pub(crate) type Primitive = fn(Args<'_>, &mut Meter) -> Result<Value>;
type Native = dyn Fn(&mut dyn Host, &[Value]) -> Result<Value>;

/// An operative, or an applicative that wraps one.
pub struct Procedure {
    pub(crate) code: Code,
    /// How many times the operands are evaluated before `code` gets them: 0 for an operative.
    pub(crate) wraps: usize,
    /// The name under which it was first defined, for errors.
    pub(crate) name: OnceCell<Rc<Name>>,
}

#[derive(Clone)]
pub(crate) enum Code {
    Closure(Closure),
    /// A function of the ground, with the least and the most arguments that it takes.
    Primitive(Primitive, usize, usize),
    Native(Rc<Native>),
    Form(Form),
    Control(Control),
}

#[derive(Clone)]
pub(crate) struct Closure {
    pub(crate) parameters: Value,
    /// A symbol for the caller's environment, or `#ignore`.
    pub(crate) caller: Value,
    pub(crate) body: Value,
    pub(crate) env: Env,
}

/// The operatives of the ground.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    And,
    Cond,
    Define,
    Destructure,
    If,
    Lambda,
    Let,
    LetRec,
    LetStar,
    Or,
    Quote,
    Sequence,
    Set,
    Try,
    Unless,
    Vau,
    When,
}

/// The applicatives of the ground that need the evaluator or the host.
#[derive(Clone, Copy)]
pub(crate) enum Control {
    Apply,
    CurrentEnvironment,
    Error,
    Eval,
    Perform,
    Raise,
    WriteLine,
}

impl Procedure {
    pub(crate) fn value(code: Code, wraps: usize, name: Option<Rc<Name>>) -> Value {
        heap::allocate(heap::boxed::<Self>());
        let name = name.map_or_else(OnceCell::new, OnceCell::from);
        Value::Procedure(Rc::new(Self { code, wraps, name }))
    }

    pub(crate) fn with_wraps(&self, wraps: usize) -> Value {
        Self::value(self.code.clone(), wraps, self.name.get().cloned())
    }

    pub(crate) fn name(&self) -> &str {
        self.name.get().map_or("lambda", |name| name.as_str())
    }

    pub(super) fn release(&mut self, pending: &mut Pending) {
        if let Code::Closure(closure) = std::mem::replace(&mut self.code, Code::Form(Form::Quote)) {
            pending.add(closure.parameters);
            pending.add(closure.body);
            pending.add(Value::Env(closure.env));
        }
    }
}

impl Drop for Procedure {
    fn drop(&mut self) {
        heap::free(heap::boxed::<Self>());
        Pending::drain(|pending| self.release(pending));
    }
}

impl Value {
    /// An applicative written in Rust. It gets the host of the evaluation that calls it, and its
    /// time counts as the host's.
    pub fn native(
        name: &str,
        function: impl Fn(&mut dyn Host, &[Self]) -> Result<Self> + 'static,
    ) -> Self {
        Procedure::value(Code::Native(Rc::new(function)), 1, Some(Name::new(name, None)))
    }

    /// The host's environment in which this procedure was defined.
    pub(crate) fn home(&self) -> Option<Env> {
        let Self::Procedure(procedure) = self else { return None };
        let Code::Closure(closure) = &procedure.code else { return None };
        closure.env.ancestors().find(|env| env.owner() == super::env::Owner::Host).cloned()
    }
}
