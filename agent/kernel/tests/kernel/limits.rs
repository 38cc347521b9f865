use std::time::{Duration, Instant};

use runnerd_agent_kernel::{
    Env, ErrorKind, Interpreter, Limits, Result, Value, environment, memory_in_use, read,
};

use crate::{Recorder, value};

const SMALL: Limits =
    Limits { time: Duration::from_secs(120), count_host_time: true, memory: 4 << 20, depth: 200 };

fn limited(limits: Limits, env: &Env, source: &str) -> Result<Value> {
    let interpreter = Interpreter { limits, ..Interpreter::default() };
    interpreter.load(&mut Recorder::default(), env, "test.ikr", source)
}

/// Recursion over the values in these tests would overflow this stack many times.
fn on_a_small_stack(test: fn()) {
    std::thread::Builder::new().stack_size(256 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_call_in_any_tail_position_takes_no_depth() {
    for tail in [
        "(f m)",
        "(sequence 1 (f m))",
        "(cond (#f 1) (else (f m)))",
        "(and? #t (or? #f (f m)))",
        "(when #t (unless #f (f m)))",
        "(let ((a m)) (let* ((b a)) (letrec ((c b)) (f c))))",
        "(apply f (list m))",
        "((vau (form) env (eval form env)) (f m))",
        "(try (raise m) f)",
    ] {
        let source = format!("(define (f n) (define m (- n 1)) (if (= n 0) :end {tail})) (f 2000)");
        assert_eq!(limited(SMALL, &environment(), &source).unwrap().as_keyword(), Some("end"));
    }
    let source = "(length (sort (filter even? (map - (iota 2000))) <))";
    assert_eq!(limited(SMALL, &environment(), source).unwrap().as_i64(), Some(1000));
}

#[test]
fn deep_recursion_works_up_to_the_limit_and_then_cannot_be_caught() {
    on_a_small_stack(|| {
        let count = "(define (count n) (if (= n 0) 0 (+ 1 (count (- n 1)))))";
        assert_eq!(value(&format!("{count} (count 50000)")).as_i64(), Some(50_000));
        let error = crate::failure(&format!("{count} (try (count -1) list)"));
        assert_eq!(error.kind(), ErrorKind::Depth);
    });
}

#[test]
fn deep_values_are_read_compared_printed_and_dropped() {
    on_a_small_stack(|| {
        for (open, close) in [("(", ")"), ("#(", ")"), ("'", "a")] {
            let source = open.repeat(20_000) + &close.repeat(20_000);
            let [a, b] = [(); 2].map(|()| read("a.ikr", &source).unwrap().remove(0));
            assert!(a == b);
            assert!(a.show(usize::MAX).len() >= 40_000);
            assert!(a.to_json().is_err());
        }
        let nested = format!("{}1{}", "(- ".repeat(20_000), ")".repeat(20_000));
        assert_eq!(value(&nested).as_i64(), Some(1));
        for link in ["(lambda () a)", "(make-environment a)", "(list (vector a a))"] {
            let before = memory_in_use();
            let chain =
                value(&format!("(fold (lambda (n a) {link}) (make-environment) (iota 20000))"));
            assert!(memory_in_use() > before + 1_000_000);
            drop(chain);
            assert!(memory_in_use() <= before, "{link}");
        }
    });
}

#[test]
fn cycles_and_shared_parts_are_compared_and_printed_quickly() {
    crate::check(
        "
        (define (ring x) (define v (vector x 0)) (vector-set! v 1 v) v) (list (ring 1) (equal? (ring 1) (vector 1 (ring 1))) (equal? (ring 1) (ring 2))) => (#(1 #<cycle>) #t #f)
        (define (tree x) (fold (lambda (n a) (cons a a)) x (iota 99))) (list (equal? (tree 1) (tree 1)) (equal? (cons (tree 1) 1) (cons (tree 1) 2))) => (#t #f)
        (define v #(1)) (list v v) => (#(1) #(1))
        ",
    );
    let shown = value("(fold (lambda (n a) (cons a a)) 1 (iota 99))").to_string();
    assert!(shown.ends_with('…') && shown.len() < 70_000);
}

#[test]
fn a_program_that_never_ends_runs_out_of_time() {
    let limits = Limits { time: Duration::from_millis(100), ..Limits::default() };
    let tree = "(define tree (fold (lambda (n a) (cons a a)) 'x (iota 99)))";
    for source in [
        "(let loop () (loop))",
        "(let again () (try (let loop () (loop)) (lambda (e) (again))))",
        "(define many (iota 99999)) (let loop () (find number? many) (loop))",
        &format!("{tree} (eval (list $define! tree (list quote tree)))"),
    ] {
        let started = Instant::now();
        assert_eq!(limited(limits, &environment(), source).unwrap_err().kind(), ErrorKind::Time);
        assert!(started.elapsed() < Duration::from_secs(10), "{source}");
    }
}

#[test]
fn every_way_to_grow_runs_out_of_memory() {
    let text = "(define text (string-join (make-vector 50000 \"a\")))";
    for source in [
        "(let loop ((a ())) (loop (cons 1 a)))",
        "(let loop ((a \"a\")) (loop (String.concat a a)))",
        "(let loop ((a '(1))) (loop (append a a)))",
        "(let loop ((n 0)) (eval (list define (string->symbol (String.concat text (show n))) 1) top) (loop (+ n 1)))",
        "(make-vector (expt 2 100))",
        "(iota (expt 2 62))",
        "(string-replace text \"a\" text)",
        "(string-join (make-vector 9999 text))",
        "(string-split text \"\")",
        "(json->string (make-vector 999 text))",
        "(string->json (String.concat \"[\" (string-replace text \"a\" \"[],\") \"0]\"))",
        "(apply error (make-vector 999 text))",
        "(apply append (make-vector 999 (iota 999)))",
        "(apply zip (make-vector 999 (iota 999)))",
        &"a ".repeat(100_000),
    ] {
        let program = format!("(define top (get-current-environment)) {text} (try {source} list)");
        let error = limited(SMALL, &environment(), &program).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Memory, "{error}");
        assert!(memory_in_use() < 2 * SMALL.memory);
    }
}

#[test]
fn garbage_in_cycles_is_freed_and_what_is_held_is_kept() {
    let env = environment();
    let counter = "(let ((n 0)) (define (next) (set! n (+ n 1)) n) next)";
    let held = limited(SMALL, &env, counter).unwrap();
    let source = "
        (define (litter)
          (define ring (make-vector 1000))
          (define (recur) (recur))
          (vector-set! ring 0 ring))
        (define (work n)
          (define (get) n)
          (for-each (lambda (n) (litter)) (iota 1000))
          (get))
        (work 7)";
    assert_eq!(limited(SMALL, &env, source).unwrap().as_i64(), Some(7));
    let next = Interpreter::default().call(&mut Recorder::default(), &held, Vec::new());
    assert_eq!(next.unwrap().as_i64(), Some(1));
}

#[test]
fn a_program_can_free_the_memory_that_an_earlier_one_filled() {
    let env = environment();
    let fill = "(define all ()) (let loop () (set! all (cons (make-vector 99) all)) (loop))";
    assert_eq!(limited(SMALL, &env, fill).unwrap_err().kind(), ErrorKind::Memory);
    assert_eq!(limited(SMALL, &env, "(iota 9999)").unwrap_err().kind(), ErrorKind::Memory);
    limited(SMALL, &env, "(define all ())").unwrap();
    assert_eq!(limited(SMALL, &env, "(length (iota 9999))").unwrap().as_i64(), Some(9999));
}

#[test]
fn a_vector_is_spread_only_if_its_list_fits_in_memory() {
    // Had the list been made, the error would be that 1 is no procedure.
    let error = limited(SMALL, &environment(), "(apply 1 (make-vector 100000))").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Memory, "{error}");
}

#[test]
fn a_long_error_message_is_cut_short() {
    let error = crate::failure("(error (string-join (make-vector 99999 \"é\")))").to_string();
    assert!(error.ends_with('…') && error.len() < 70_000, "{}", error.len());
}
