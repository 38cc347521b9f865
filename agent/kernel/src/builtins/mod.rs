//! The names of the ground that are written in Rust.
//!
//! They are bound by code and not from tables, because every process of the executable would
//! relocate a table's pointers. A function whose result can be larger than its arguments asks the
//! meter first.

mod lists;
mod numbers;
mod text;
mod types;

use std::ops::RangeInclusive;

pub(crate) use lists::list;
pub(crate) use text::display_all;

use crate::error::Error;
use crate::value::{Code, Control, Env, Form, Name, Primitive, Procedure, Value};

/// No limit on the number of arguments.
const ANY: usize = usize::MAX;

pub(crate) fn install(env: &Env) {
    let form = |names, form| define(env, names, Code::Form(form), 0);
    form("and? and $and?", Form::And);
    form("cond $cond", Form::Cond);
    form("define", Form::Define);
    form("$define!", Form::Destructure);
    form("if $if", Form::If);
    form("lambda $lambda", Form::Lambda);
    form("let $let", Form::Let);
    form("let* $let*", Form::LetStar);
    form("letrec $letrec", Form::LetRec);
    form("or? or $or?", Form::Or);
    form("quote", Form::Quote);
    form("sequence begin $sequence", Form::Sequence);
    form("set! $set!", Form::Set);
    form("try", Form::Try);
    form("unless", Form::Unless);
    form("vau $vau", Form::Vau);
    form("when", Form::When);
    env.define("else", Value::Bool(true));

    let control = |names, control| define(env, names, Code::Control(control), 1);
    control("apply", Control::Apply);
    control("get-current-environment", Control::CurrentEnvironment);
    control("error", Control::Error);
    control("eval", Control::Eval);
    control("perform", Control::Perform);
    control("raise", Control::Raise);
    control("Console.write-line", Control::WriteLine);

    lists::install(env);
    numbers::install(env);
    text::install(env);
    types::install(env);
}

/// What only `library.ikr` uses.
pub(crate) fn install_private(env: &Env) {
    function(env, "%list", 2..=2, |args, meter| {
        if args[1].is_list() {
            return Ok(args[1].clone());
        }
        let name = args.text(0)?;
        let items = args.items(1).map_err(|error| Error::new(format!("{name}: {error}")))?;
        list(items, meter)
    });
}

/// Binds each of `names`, which are separated by spaces.
#[inline(never)]
fn define(env: &Env, names: &str, code: Code, wraps: usize) {
    for name in names.split(' ').map(|name| Name::new(name, None)) {
        env.initialize(&name, Procedure::value(code.clone(), wraps, Some(name.clone())));
    }
}

fn function(env: &Env, names: &str, count: RangeInclusive<usize>, function: Primitive) {
    define(env, names, Code::Primitive(function, *count.start(), *count.end()), 1);
}
