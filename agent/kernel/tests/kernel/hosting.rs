use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use runnerd_agent_kernel::{Env, Error, ErrorKind, Host, Interpreter, Result, Value, environment};

use crate::{Recorder, failure, load};

/// A host whose effects do what a runtime's do.
struct Runtime {
    interpreter: Interpreter,
    env: Env,
    lines: Vec<String>,
}

impl Runtime {
    fn new() -> Self {
        let env = environment();
        for tag in ["nested", "refuse", "stop", "wait", "interrupt"] {
            env.define_effect(tag);
        }
        Self { interpreter: Interpreter::default(), env, lines: Vec::new() }
    }

    fn run(&mut self, file: &str, source: &str) -> Result<Value> {
        let env = self.env.clone();
        self.interpreter.clone().load(self, &env, file, source)
    }
}

impl Host for Runtime {
    fn perform(&mut self, tag: &str, value: Value) -> Result<Value> {
        match tag {
            "nested" => return self.run("nested.ikr", value.as_str().unwrap()),
            "refuse" => return Err(Error::new("refused")),
            "stop" => return Err(Error::fatal(io::Error::other("the budget is spent"))),
            "wait" => std::thread::sleep(Duration::from_millis(600)),
            _ => self.interpreter.interrupt.store(true, Ordering::Relaxed),
        }
        Ok(value)
    }

    fn write_line(&mut self, text: &str) -> Result<()> {
        self.lines.push(text.into());
        Ok(())
    }
}

#[test]
fn effects_reach_the_host_in_order() {
    let (mut host, env) = (Recorder::default(), environment());
    env.define_effect("jern/log");
    let source = r#"(map (lambda (n) (Console.write-line "n" n) (perform jern/log n)) '(1 2))"#;
    let result = Interpreter::default().load(&mut host, &env, "a.ikr", source).unwrap();
    assert_eq!(result.to_string(), "(1 2)");
    assert_eq!(host.0, ["n 1", "jern/log 1", "n 2", "jern/log 2"]);
}

#[test]
fn source_cannot_make_an_effects_tag() {
    for tag in ["'jern/log", ":jern/log", "\"jern/log\""] {
        let error = failure(&format!("(perform {tag} 1)"));
        assert!(error.message().starts_with("perform: expected the tag of an effect"), "{error}");
    }
}

#[test]
fn a_call_from_rust_does_not_evaluate_its_arguments() {
    let env = environment();
    load(&env, "(define (pair a b) (list a b))").unwrap();
    let args = vec![Value::symbol("unbound"), Value::plist([("a", 1_i64.into())])];
    let pair = env.lookup("pair").unwrap();
    let result = Interpreter::default().call(&mut Recorder::default(), &pair, args).unwrap();
    assert_eq!(result.to_string(), "(unbound (:a 1))");
}

#[test]
fn a_native_function_can_call_back() {
    let env = environment();
    let twice = Value::native("twice", |host, args| {
        let once = Interpreter::default().call(host, &args[0], vec![args[1].clone()])?;
        Interpreter::default().call(host, &args[0], vec![once])
    });
    env.define("twice", twice);
    let result = load(&env, "(define n 0) (list (twice (lambda (x) (set! n x) (* x x)) 3) n)");
    assert_eq!(result.unwrap().to_string(), "(81 9)");
}

#[test]
fn an_effect_can_evaluate_more_source_but_not_for_ever() {
    let mut runtime = Runtime::new();
    let result = runtime.run("a.ikr", r#"(+ 1 (perform nested "(+ 2 (perform nested \"3\"))"))"#);
    assert_eq!(result.unwrap().as_i64(), Some(6));

    let error = runtime.run("a.ikr", r#"(define (f) (perform nested "(f)")) (f)"#).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Depth);
    assert_eq!(runtime.run("a.ikr", r#"(perform nested "1")"#).unwrap().as_i64(), Some(1));
}

#[test]
fn source_catches_a_refusal_but_not_a_fatal_error() {
    let mut runtime = Runtime::new();
    let caught = runtime.run("a.ikr", "(try (perform refuse 1) list)").unwrap();
    assert_eq!(caught.to_string(), r#"("refused")"#);

    let source = r#"(try (perform nested "(try (perform stop 1) list)") Console.write-line)"#;
    let error = runtime.run("a.ikr", source).unwrap_err();
    assert_eq!(error.to_string(), "nested.ikr:1: the budget is spent (called from a.ikr:1)");
    let error = error.downcast::<std::fmt::Error>().unwrap_err();
    assert_eq!(error.downcast::<io::Error>().unwrap().to_string(), "the budget is spent");
    assert_eq!(runtime.lines, [""; 0]);
}

#[test]
fn an_error_in_a_helper_also_names_the_callers_line() {
    let mut runtime = Runtime::new();
    runtime.run("helpers.ikr", "(define (first x)\n (car x))").unwrap();
    assert_eq!(
        runtime.run("main.ikr", "\n\n(first 1)").unwrap_err().to_string(),
        "helpers.ikr:2: car: expected a pair, got 1 (called from main.ikr:3)"
    );
}

#[test]
fn no_effect_follows_an_interrupt() {
    for rest in ["(Console.write-line 1)", "(let loop () (loop))"] {
        let mut runtime = Runtime::new();
        let source = format!("(try (sequence (perform interrupt 1) {rest}) list)");
        assert_eq!(runtime.run("a.ikr", &source).unwrap_err().kind(), ErrorKind::Interrupted);
        assert_eq!(runtime.lines, [""; 0]);
    }
}

#[test]
fn the_host_chooses_whether_its_own_time_counts() {
    let (mut runtime, source) = (Runtime::new(), "(perform wait 1) (Console.write-line 1)");
    runtime.interpreter.limits.time = Duration::from_millis(500);
    runtime.run("a.ikr", source).unwrap();
    runtime.interpreter.limits.count_host_time = true;
    assert_eq!(runtime.run("a.ikr", source).unwrap_err().kind(), ErrorKind::Time);
    assert_eq!(runtime.lines, ["1"]);
}

#[test]
fn a_child_sees_its_parent_and_cannot_change_it() {
    let parent = environment();
    let helpers = "(define secret 1) (define here (get-current-environment))
                   (define (run thunk) (thunk)) (define (change) (set! secret 2))";
    load(&parent, helpers).unwrap();
    let child = parent.child();
    for source in [
        "(set! secret 2)",
        "($set! here secret 2)",
        "(eval '(define secret 2) here)",
        "(eval '(define (added) 2) here)",
        "(run (vau () caller (eval '(set! secret 2) caller)))",
        "(change)",
        "(set! car cdr)",
        "(find (vau #ignore library (eval '(set! %from 2) library)) '(1))",
    ] {
        let error = load(&child, source).unwrap_err();
        assert!(error.message().contains("read-only"), "{source}: {error}");
    }
    assert_eq!(load(&child, "(define secret (+ secret 1)) secret").unwrap().as_i64(), Some(2));
    assert_eq!(parent.lookup("secret").unwrap().as_i64(), Some(1));
    assert_eq!(parent.names(), ["change", "here", "run", "secret"]);
    assert_eq!(load(&parent, "(change) secret").unwrap().as_i64(), Some(2));
}
