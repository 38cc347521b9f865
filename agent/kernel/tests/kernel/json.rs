use runnerd_agent_kernel::Value;
use serde_json::json;

use crate::value;

#[test]
fn json_that_looks_alike_stays_apart() {
    let document = json!([{}, [], null, {"null": null}, "null", 1, 1.0, -0.0, u64::MAX, i64::MIN]);
    let value = Value::from_json(&document);
    assert_eq!(
        value.to_string(),
        "#(() #() :null (:null :null) \"null\" 1 1.0 -0.0 18446744073709551615 -9223372036854775808)"
    );
    assert_eq!(value.to_json().unwrap().to_string(), document.to_string());
}

#[test]
fn text_keeps_the_order_of_keys() {
    let text = r#"{"z":1,"a":{"y":[],"b":2},"":3}"#;
    assert_eq!(serde_json::to_string(&Value::from_json_text(text).unwrap()).unwrap(), text);
}

#[test]
fn a_repeated_key_means_the_same_to_a_program_and_to_the_host() {
    let call = value(r#"(list :path "first" :path "second")"#);
    assert_eq!(call.get("path").unwrap().as_str(), Some("first"));
    assert_eq!(call.to_json().unwrap(), json!({"path": "first"}));
    assert_eq!(serde_json::to_string(&call).unwrap(), r#"{"path":"first"}"#);

    let text = r#"{"a": 1, "a": 2}"#;
    let parsed = serde_json::from_str(text).unwrap();
    assert_eq!(Value::from_json_text(text).unwrap(), Value::from_json(&parsed));
}

#[test]
fn plain_lists_and_keywords_are_taken_as_arrays_and_strings() {
    let converted = value("(list :items (list 1 'a) :state :ready :result #inert)").to_json();
    assert_eq!(converted.unwrap(), json!({"items": [1, "a"], "state": "ready", "result": null}));
}

#[test]
fn what_json_cannot_hold_is_refused_with_the_cause() {
    for (source, cause) in [
        ("(list :f car)", "#<procedure car> is not data"),
        ("(cons 1 2)", "(1 . 2) is not data"),
        ("(list :a 1 :b)", "(:a 1 :b) does not alternate keywords and values"),
        ("(expt 2 64)", "18446744073709551616 does not fit in 64 bits"),
        (
            "(define v (vector 1)) (vector-set! v 0 v) v",
            "it contains itself, or is nested more than 128 deep",
        ),
        (
            "(define text (string-join (make-vector 9999 \"text\"))) \
             (fold (lambda (n v) (vector v v)) text (iota 64))",
            "it takes more than 128 MiB",
        ),
    ] {
        let error = value(source).to_json().unwrap_err();
        assert_eq!(error.message(), format!("cannot convert to JSON: {cause}"));
    }
}

#[test]
fn the_deepest_document_that_can_be_parsed_comes_back() {
    let nested = |depth| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
    assert!(Value::from_json_text(&nested(128)).is_err());
    assert_eq!(
        serde_json::to_string(&Value::from_json_text(&nested(127)).unwrap()).unwrap(),
        nested(127)
    );
}
