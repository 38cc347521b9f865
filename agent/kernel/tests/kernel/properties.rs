use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use runnerd_agent_kernel::{Interpreter, Limits, Value, environment, memory_in_use, read};
use serde_json::{Value as Json, json};

use crate::{Recorder, load, reference};

fn document(key: &'static str) -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        any::<u64>().prop_map(Json::from),
        any::<f64>().prop_map(Json::from),
        "(?s).{0,8}".prop_map(Json::from),
    ];
    leaf.prop_recursive(5, 40, 5, move |inner| {
        let entries = prop::collection::vec((key, inner.clone()), 0..5);
        prop_oneof![
            prop::collection::vec(inner, 0..5).prop_map(Json::from),
            entries.prop_map(|entries| Json::Object(entries.into_iter().collect())),
        ]
    })
}

/// Calls of the language's own names, with operands that mostly do not suit them.
fn program() -> impl Strategy<Value = String> {
    let odd = "0 1 -1 2 1e308 170141183460469231731687303715884105727 \
               -170141183460469231731687303715884105728 \"\" \"é,→\" :a :null #t #f () x 'x '(1) \
               '(:a.1) #(1) #ignore ring env plist";
    let name = select(reference::names());
    let leaf = prop_oneof![4 => select(odd.split(' ').collect::<Vec<_>>()), 1 => name.clone()];
    let call = move |inner| {
        let parts = (name.clone(), prop::collection::vec(inner, 0..4));
        parts.prop_map(|(name, operands): (_, Vec<String>)| {
            format!("({name} {})", operands.join(" "))
        })
    };
    let form = call(leaf.prop_map(String::from).prop_recursive(2, 6, 2, call.clone()).boxed());
    let forms = prop::collection::vec(form, 30);
    forms.prop_map(|forms| forms.iter().map(|form| format!("(try {form} list)\n")).collect())
}

/// An expression and its value, which is none if a step overflows.
fn sum() -> impl Strategy<Value = (String, Option<i128>)> {
    let leaf = any::<i64>().prop_map(|n| (n.to_string(), Some(i128::from(n))));
    leaf.prop_recursive(4, 16, 2, |inner| {
        (0..4, inner.clone(), inner).prop_map(|(shape, (a, x), (b, y))| {
            let both = |operation: fn(i128, i128) -> Option<i128>| operation(x?, y?);
            match shape {
                0 => (format!("(* {a} {b})"), both(i128::checked_mul)),
                1 => (format!("(let ((x {a}) (y {b})) (- x y))"), both(i128::checked_sub)),
                2 => (format!("(apply + (list {a} {b}))"), both(i128::checked_add)),
                _ => (format!("(try {a} (lambda (x) {b}))"), x.or(y)),
            }
        })
    })
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn json_comes_back_exactly(document in document("(?s).{0,3}|null")) {
        let value = Value::from_json(&document);
        prop_assert_eq!(value.to_json().unwrap().to_string(), document.to_string());
        prop_assert_eq!(serde_json::to_string(&value).unwrap(), document.to_string());
    }

    #[test]
    fn printed_data_reads_back_as_an_equal_value(document in document("[a-z_]{1,5}")) {
        let value = Value::from_json(&document);
        prop_assert_eq!(read("a.ikr", &value.show(usize::MAX)).unwrap(), [value]);
    }

    #[test]
    fn values_are_equal_when_their_documents_are(a in document("a|b"), b in document("a|b")) {
        let padded = |last| Value::from_json(&json!([vec![[0]; 600], last]));
        prop_assert_eq!(padded(&a) == padded(&b), a == b);
        prop_assert!(padded(&a) == padded(&a));
    }

    #[test]
    fn arithmetic_agrees_with_rust((source, expected) in sum()) {
        prop_assert_eq!(load(&environment(), &source).ok(), expected.map(Value::Integer));
    }

    #[test]
    fn sorting_agrees_with_rust(mut items in prop::collection::vec(-9..9_i64, 0..30)) {
        let env = environment();
        env.define("items", Value::from_json(&json!(items)));
        items.sort_unstable();
        let sorted = Value::list(items.into_iter().map(Value::from));
        prop_assert_eq!(load(&env, "(sort items <)").unwrap(), sorted);
    }

    #[test]
    fn any_text_is_read_or_refused_at_one_of_its_lines(text in r#"[()\[\]'"\\.&#;:u1e é\r\n-]{0,30}"#) {
        if let Err(error) = read("a.ikr", &text) {
            let (_, line) = error.location().unwrap();
            prop_assert!(line as usize <= text.split('\n').count());
        }
    }

    #[test]
    fn any_program_ends_without_a_panic_and_its_memory_comes_back(program in program()) {
        let time = Duration::from_secs(1);
        let limits = Limits { time, count_host_time: true, memory: 4 << 20, depth: 1000 };
        let run = |limits, source: &str| {
            let interpreter = Interpreter { limits, ..Interpreter::default() };
            interpreter.load(&mut Recorder::default(), &environment(), "a.ikr", source).ok();
        };
        // An evaluation that starts with no memory to spare collects first.
        let after_collection = || {
            Interpreter { limits: Limits { memory: 0, ..limits }, ..Interpreter::default() }
                .load(&mut Recorder::default(), &environment(), "a.ikr", "")
                .map(|_| memory_in_use())
        };
        let before = after_collection().unwrap();
        let setup = "(define x 1) (define env (get-current-environment)) (define plist '(:a 1))
                     (define ring (vector 1 2)) (vector-set! ring 0 ring)";
        run(limits, &format!("{setup} {program}"));
        prop_assert_eq!(after_collection().unwrap(), before);
    }
}
