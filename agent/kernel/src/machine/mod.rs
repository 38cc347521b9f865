//! The evaluator. Unfinished work is a list of frames on the heap, so a program's depth never
//! reaches the native stack, and a call in tail position pushes nothing.

mod apply;
mod bind;
mod forms;
mod resume;

use std::rc::Rc;

use crate::error::{Error, ErrorKind, Result};
use crate::value::{Code, Env, Host, Meter, Name, Place, Procedure, Value, expected};

pub(crate) struct Machine<'a> {
    host: &'a mut dyn Host,
    meter: Meter,
    /// The one environment of the host's that this evaluation may change.
    writable: Option<Env>,
    frames: Vec<Frame>,
    /// The operands of unfinished calls that have been evaluated so far.
    operands: Vec<Value>,
    /// The innermost form that came from a file.
    place: Option<Rc<Place>>,
    /// What `raise` was given, until its error is caught.
    raised: Option<Value>,
}

enum Step {
    Eval(Value, Env),
    /// Gives a value to the innermost frame.
    Return(Value),
    /// Calls a procedure whose operands are to be evaluated this many more times.
    Combine {
        procedure: Rc<Procedure>,
        wraps: usize,
        operands: Value,
        env: Env,
    },
}

struct Frame {
    waiting: Waiting,
    env: Env,
    place: Option<Rc<Place>>,
}

/// What a frame does with the value that it waits for.
enum Waiting {
    Operator {
        operands: Value,
    },
    /// The call's earlier operands are in `Machine::operands`, from `base` on.
    Operand {
        procedure: Rc<Procedure>,
        wraps: usize,
        base: usize,
        rest: Value,
    },
    Sequence {
        rest: Value,
    },
    If {
        consequent: Value,
        alternative: Value,
    },
    When {
        wanted: bool,
        body: Value,
    },
    Cond {
        body: Value,
        rest: Value,
    },
    /// `and?` stops at `#f`, and `or?` at `#t`.
    Connective {
        stops_at: bool,
        rest: Value,
    },
    Define {
        pattern: Value,
    },
    Set {
        name: Rc<Name>,
    },
    /// Waits for the environment in which to define.
    SetIn {
        pattern: Value,
        expression: Value,
    },
    /// One binding of a `let*`, or of a `letrec`, which keeps to one environment.
    Binding {
        recursive: bool,
        pattern: Value,
        rest: Value,
        body: Value,
    },
    Try {
        handler: Value,
        base: usize,
    },
    /// Waits for the handler, to call it.
    Handler {
        error: Value,
    },
}

impl<'a> Machine<'a> {
    pub(crate) fn new(host: &'a mut dyn Host, meter: Meter, writable: Option<Env>) -> Self {
        let (frames, operands) = (Vec::new(), Vec::new());
        Self { host, meter, writable, frames, operands, place: None, raised: None }
    }

    pub(crate) fn eval(&mut self, form: Value, env: &Env) -> Result<Value> {
        self.place = form.place().cloned();
        self.run(Step::Eval(form, env.clone()))
    }

    pub(crate) fn call(&mut self, procedure: &Value, args: Vec<Value>) -> Result<Value> {
        if let Value::Procedure(procedure) = procedure
            && let Code::Closure(closure) = &procedure.code
        {
            self.place = closure.body.place().cloned();
        }
        self.run(call(procedure, Value::list(args), Env::local(None))?)
    }

    fn run(&mut self, mut step: Step) -> Result<Value> {
        let outermost = self.place.clone();
        loop {
            let next = match step {
                Step::Eval(form, env) => self.evaluate(form, env),
                Step::Combine { procedure, wraps, operands, env } => {
                    self.combine(procedure, wraps, operands, env)
                }
                Step::Return(value) => match self.frames.pop() {
                    Some(Frame { waiting, env, place }) => {
                        self.place = place;
                        self.resume(waiting, env, value)
                    }
                    None => return Ok(value),
                },
            };
            step = match next.and_then(|next| self.check_limits().map(|()| next)) {
                Ok(next) => next,
                Err(error) => self.catch(error).map_err(|error| self.locate(error, &outermost))?,
            };
        }
    }

    fn check_limits(&mut self) -> Result<()> {
        self.meter.stack_bytes = size_of_val(&*self.frames) + size_of_val(&*self.operands);
        self.meter.check_depth(self.frames.len())?;
        self.meter.tick()
    }

    fn evaluate(&mut self, form: Value, env: Env) -> Result<Step> {
        let Value::Pair(pair) = &form else { return self.atom(&form, &env).map(Step::Return) };
        if pair.place.is_some() {
            self.place.clone_from(&pair.place);
        }
        if let Value::Pair(_) = pair.car {
            return Ok(self.wait(Waiting::Operator { operands: pair.cdr.clone() }, &pair.car, env));
        }
        let operator = self.atom(&pair.car, &env)?;
        self.operate(operator, pair.cdr.clone(), env)
    }

    fn operate(&mut self, operator: Value, operands: Value, env: Env) -> Result<Step> {
        let Value::Procedure(procedure) = operator else {
            let operator = operator.brief();
            let message = format!("{operator} is not a procedure: to make a list, use `list`");
            return Err(Error::new(message));
        };
        let wraps = procedure.wraps;
        self.combine(procedure, wraps, operands, env)
    }

    /// Evaluates anything but a pair.
    fn atom(&mut self, form: &Value, env: &Env) -> Result<Value> {
        let Value::Symbol(name) = form else { return Ok(form.clone()) };
        env.find(name).map(|(_, value)| value).ok_or_else(|| {
            self.place = name.place.clone().or(self.place.take());
            Error::new(format!("`{}` is not defined", form.brief()))
        })
    }

    fn push(&mut self, waiting: Waiting, env: Env) {
        self.frames.push(Frame { waiting, env, place: self.place.clone() });
    }

    /// Evaluates `form`, and leaves a frame for its value.
    fn wait(&mut self, waiting: Waiting, form: &Value, env: Env) -> Step {
        self.push(waiting, env.clone());
        Step::Eval(form.clone(), env)
    }

    /// Goes on at the innermost `try`, if there is one and it may catch `error`.
    fn catch(&mut self, error: Error) -> Result<Step> {
        let raised = self.raised.take();
        let is_try = |frame: &Frame| matches!(frame.waiting, Waiting::Try { .. });
        if error.kind() == ErrorKind::Program
            && let Some(index) = self.frames.iter().rposition(is_try)
            && let Some(Frame { waiting: Waiting::Try { handler, base }, env, place }) =
                { self.frames.drain(index..).next() }
        {
            self.operands.truncate(base);
            self.place = place;
            let error = raised.unwrap_or_else(|| error.message().into());
            return Ok(self.wait(Waiting::Handler { error }, &handler, env));
        }
        Err(error)
    }

    fn locate(&self, error: Error, outermost: &Option<Rc<Place>>) -> Error {
        let frames = self.frames.iter().rev().map(|frame| &frame.place);
        let places = [&self.place].into_iter().chain(frames).chain([outermost]).flatten();
        places.fold(error, |error, place| error.at(&place.file, place.line))
    }
}

/// Calls a procedure with arguments that are values already.
fn call(procedure: &Value, args: Value, env: Env) -> Result<Step> {
    let Value::Procedure(procedure) = procedure else {
        return Err(expected("a procedure", procedure));
    };
    let (procedure, wraps) = (procedure.clone(), procedure.wraps.saturating_sub(1));
    Ok(Step::Combine { procedure, wraps, operands: args, env })
}

/// Puts the name of the procedure that failed before a program's error, unless it is private to
/// the library.
fn named(name: &str, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Program if !name.starts_with('%') => {
            Error::new(format!("{name}: {}", error.message()))
        }
        _ => error,
    }
}
