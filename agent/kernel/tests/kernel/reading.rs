use runnerd_agent_kernel::{ErrorKind, Interpreter, environment, read};

use crate::{Recorder, check, value};

#[test]
fn atoms_are_told_apart() {
    check(
        r#"
        (map symbol? '(+ - ... 1+ a.b jern/log ->x 1.2.3 it's)) => (#t #t #t #t #t #t #t #t #t)
        '(+1 -2 .5 1e2 #true #f #inert #ignore :a_b) => (1 -2 0.5 100.0 #t #f #inert #ignore :a_b)
        '(a . (b & c)) => (a b . c)
        ''a => (quote a)
        "\u00e9\u001b\t\\;" => "é\u001b\t\\;"
        "#,
    );
}

#[test]
fn a_bom_crlf_and_a_missing_final_newline_change_nothing() {
    let clean = "; a prompt\n(list \"one\ntwo\"\n  :key)\n; end\n";
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n").trim_end());
    assert_eq!(value(&saved), value(clean));
    assert_eq!(value(clean).to_string(), r#"("one\ntwo" :key)"#);
}

#[test]
fn malformed_source_is_refused_with_its_line() {
    use ErrorKind::{Incomplete, Syntax};
    for (source, kind, message) in [
        ("\n(a\n(b)\n", Incomplete, "2: this `(` is never closed"),
        ("\n\"a\nb\\", Incomplete, "2: this string is never closed"),
        ("'", Incomplete, "1: this `'` quotes nothing"),
        ("(a)\n)", Syntax, "2: this `)` closes nothing"),
        ("(a]", Syntax, "1: this `]` does not match `(`"),
        ("(a . b c)", Syntax, "1: exactly one item must follow `.` or `&`"),
        ("[a . b]", Syntax, "1: `.` belongs before the last item of a list"),
        ("#\\a", Syntax, "1: `#\\a` is none of #t, #f, #inert and #ignore"),
        ("\"\\d\"", Syntax, "1: `\\d` is not an escape: write a backslash as `\\\\`"),
        ("\"\\ud800\"", Syntax, "1: `\\u` needs the four hexadecimal digits of a character"),
        ("1e999", Syntax, "1: the number is too large"),
        (&"9".repeat(40), Syntax, "1: the number is too large"),
    ] {
        let error = read("a.ikr", source).unwrap_err();
        assert_eq!((error.kind(), error.to_string()), (kind, format!("a.ikr:{message}")));
    }
}

#[test]
fn nothing_in_a_malformed_file_runs() {
    let (mut host, source) = (Recorder::default(), "(Console.write-line \"ran\") (");
    Interpreter::default().load(&mut host, &environment(), "a.ikr", source).unwrap_err();
    assert_eq!(host.0, [""; 0]);
}
