//! Type predicates, equality, and what makes procedures and environments.

use super::function;
use crate::value::{Args, Env, Value, expected};

pub(super) fn install(env: &Env) {
    macro_rules! predicate {
        ($names:literal, $pattern:pat $(if $guard:expr)?) => {
            function(env, $names, 1..=1, |args, _| {
                Ok(matches!(&args[0], $pattern $(if $guard)?).into())
            })
        };
    }
    predicate!("null?", Value::Nil);
    predicate!("pair?", Value::Pair(_));
    predicate!("list?", value if value.is_list());
    predicate!("boolean?", Value::Bool(_));
    predicate!("inert?", Value::Inert);
    predicate!("integer?", Value::Integer(_));
    predicate!("number?", Value::Integer(_) | Value::Float(_));
    predicate!("string?", Value::Text(_));
    predicate!("symbol?", Value::Symbol(_));
    predicate!("keyword?", Value::Keyword(_));
    predicate!("vector?", Value::Vector(_));
    predicate!("environment?", Value::Env(_));
    predicate!("operative?", Value::Procedure(code) if code.wraps == 0);
    predicate!("applicative? procedure?", Value::Procedure(code) if code.wraps > 0);

    function(env, "not? not", 1..=1, |args, _| match args[0] {
        Value::Bool(value) => Ok((!value).into()),
        _ => Err(expected("#t or #f", &args[0])),
    });
    function(env, "eqv? eq?", 2..=2, |args, _| Ok(args[0].is_eqv(&args[1]).into()));
    function(env, "equal?", 2..=2, |args, meter| {
        args[0].is_equal(&args[1], || meter.tick()).map(Value::Bool)
    });

    function(env, "wrap", 1..=1, |args, _| match &args[0] {
        Value::Procedure(code) => Ok(code.with_wraps(code.wraps + 1)),
        other => Err(expected("a procedure or an operative", other)),
    });
    function(env, "unwrap", 1..=1, |args, _| match &args[0] {
        Value::Procedure(code) if code.wraps > 0 => Ok(code.with_wraps(code.wraps - 1)),
        other => Err(expected("a procedure", other)),
    });
    function(env, "make-environment", 0..=1, |args, _| {
        Ok(Value::Env(Env::local(args.optional(0, Args::env)?)))
    });
}
