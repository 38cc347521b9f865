//! Arithmetic. Integers are exact, and a result that does not fit is an error.

use std::cmp::Ordering;

use super::{ANY, function};
use crate::error::{Error, Result};
use crate::value::{Args, Env, Value, expected};

const ZERO: Value = Value::Integer(0);
const ONE: Value = Value::Integer(1);

pub(super) fn install(env: &Env) {
    function(env, "+", 0..=ANY, |args, _| args.iter().try_fold(ZERO, |a, b| add(&a, b)));
    function(env, "*", 0..=ANY, |args, _| args.iter().try_fold(ONE, |a, b| multiply(&a, b)));
    function(env, "-", 1..=ANY, |args, _| inverse(args, &ZERO, subtract));
    function(env, "/", 1..=ANY, |args, _| inverse(args, &ONE, divide));
    function(env, "quotient", 2..=2, |args, _| integer_division(args, i128::checked_div));
    function(env, "remainder", 2..=2, |args, _| {
        integer_division(args, |a, b| Some(a.wrapping_rem(b)))
    });
    function(env, "modulo", 2..=2, |args, _| {
        integer_division(args, |a, b| match a.wrapping_rem(b) {
            rest if rest != 0 && (rest < 0) != (b < 0) => Some(rest + b),
            rest => Some(rest),
        })
    });
    function(env, "expt", 2..=2, |args, _| match &*args {
        [Value::Integer(base), Value::Integer(exponent @ 0..)] => {
            exact(u32::try_from(*exponent).ok().and_then(|exponent| base.checked_pow(exponent)))
        }
        _ => finite(float(&args[0])?.powf(float(&args[1])?)),
    });
    function(env, "abs", 1..=1, |args, _| match &args[0] {
        Value::Integer(integer) => exact(integer.checked_abs()),
        other => finite(float(other)?.abs()),
    });
    function(env, "min", 1..=ANY, |args, _| extreme(args, Ordering::Less));
    function(env, "max", 1..=ANY, |args, _| extreme(args, Ordering::Greater));
    function(env, "floor", 1..=1, |args, _| to_integer(&args[0], f64::floor));
    function(env, "ceiling", 1..=1, |args, _| to_integer(&args[0], f64::ceil));
    function(env, "round", 1..=1, |args, _| to_integer(&args[0], f64::round_ties_even));

    function(env, "= =?", 2..=ANY, |args, _| chain(args, Ordering::is_eq));
    function(env, "< <?", 2..=ANY, |args, _| chain(args, Ordering::is_lt));
    function(env, "> >?", 2..=ANY, |args, _| chain(args, Ordering::is_gt));
    function(env, "<= <=?", 2..=ANY, |args, _| chain(args, Ordering::is_le));
    function(env, ">= >=?", 2..=ANY, |args, _| chain(args, Ordering::is_ge));
    function(env, "zero?", 1..=1, |args, _| Ok(compare(&args[0], &ZERO)?.is_eq().into()));
    function(env, "even?", 1..=1, |args, _| Ok((args.integer(0)? % 2 == 0).into()));
    function(env, "odd?", 1..=1, |args, _| Ok((args.integer(0)? % 2 != 0).into()));
}

fn float(value: &Value) -> Result<f64> {
    match value {
        Value::Integer(integer) => Ok(*integer as f64),
        Value::Float(float) => Ok(*float),
        other => Err(expected("a number", other)),
    }
}

fn exact(result: Option<i128>) -> Result<Value> {
    result.map(Value::Integer).ok_or_else(|| Error::new("the result does not fit in 128 bits"))
}

fn finite(result: f64) -> Result<Value> {
    let value = result.is_finite().then_some(Value::Float(result));
    value.ok_or_else(|| Error::new("the result is not a finite number"))
}

fn arithmetic(
    a: &Value,
    b: &Value,
    on_integers: fn(i128, i128) -> Option<i128>,
    on_floats: fn(f64, f64) -> f64,
) -> Result<Value> {
    match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => exact(on_integers(*a, *b)),
        _ => finite(on_floats(float(a)?, float(b)?)),
    }
}

fn add(a: &Value, b: &Value) -> Result<Value> {
    arithmetic(a, b, i128::checked_add, |a, b| a + b)
}

fn subtract(a: &Value, b: &Value) -> Result<Value> {
    arithmetic(a, b, i128::checked_sub, |a, b| a - b)
}

fn multiply(a: &Value, b: &Value) -> Result<Value> {
    arithmetic(a, b, i128::checked_mul, |a, b| a * b)
}

fn divide(a: &Value, b: &Value) -> Result<Value> {
    match (a, b) {
        _ if float(b)? == 0.0 => Err(Error::new("division by zero")),
        (Value::Integer(a), Value::Integer(b)) if a.wrapping_rem(*b) == 0 => {
            exact(a.checked_div(*b))
        }
        _ => finite(float(a)? / float(b)?),
    }
}

/// `-` and `/`, which take a single argument from their identity.
fn inverse(
    args: Args<'_>,
    identity: &Value,
    operation: fn(&Value, &Value) -> Result<Value>,
) -> Result<Value> {
    match &*args {
        [only] => operation(identity, only),
        _ => args[1..].iter().try_fold(args[0].clone(), |a, b| operation(&a, b)),
    }
}

fn integer_division(args: Args<'_>, operation: fn(i128, i128) -> Option<i128>) -> Result<Value> {
    match (args.integer(0)?, args.integer(1)?) {
        (_, 0) => Err(Error::new("division by zero")),
        (a, b) => exact(operation(a, b)),
    }
}

fn to_integer(value: &Value, round: fn(f64) -> f64) -> Result<Value> {
    if let Value::Integer(_) = value {
        return Ok(value.clone());
    }
    let rounded = round(float(value)?);
    exact((rounded.abs() < i128::MAX as f64).then_some(rounded as i128))
}

fn compare(a: &Value, b: &Value) -> Result<Ordering> {
    match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => Ok(a.cmp(b)),
        _ => float(a)?.partial_cmp(&float(b)?).ok_or_else(|| Error::new("NaN has no order")),
    }
}

fn chain(args: Args<'_>, holds: fn(Ordering) -> bool) -> Result<Value> {
    let each = |all: bool, pair: &[Value]| Ok(holds(compare(&pair[0], &pair[1])?) && all);
    args.windows(2).try_fold(true, each).map(Value::Bool)
}

fn extreme(args: Args<'_>, wanted: Ordering) -> Result<Value> {
    let better = |best, next| Ok(if compare(next, best)? == wanted { next } else { best });
    args.iter().try_fold(&args[0], better).cloned()
}
