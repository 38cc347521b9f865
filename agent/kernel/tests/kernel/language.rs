use crate::{check, failure};

#[test]
fn procedures_close_over_their_environment_and_match_parameter_trees() {
    check(
        r#"
        (define add (lambda (a) (lambda (b) (+ a b)))) (define a 100) ((add 1) 2) => 3
        (define (f a . rest) (define b 2) (list a b rest)) (f 1 3 4) => (1 2 (3 4))
        ((lambda (a & rest) rest) 1) => ()
        ((lambda all all) 1 2) => (1 2)
        ((lambda ((a b) #ignore c) (list c b a)) (list 1 2) 3 4) => (4 2 1)
        ($define! (a (b)) (list 1 (list 2))) (list b a) => (2 1)
        ((lambda ())) => #inert
        (define (f) (define inner 1)) (f) inner !! `inner` is not defined
        (define (f a b) a) (f 1) !! f: expected values for (a b), got (1)
        (define (f a) a) (f 1 2) !! f: expected values for (a), got (1 2)
        ((lambda (1) 1) 1) !! lambda: expected a name to bind, got 1
        (1 2) !! 1 is not a procedure: to make a list, use `list`
        (+ 1 . 2) !! +: expected a list of operands, got 2
        (car) !! car: expected 1 argument, got 0
        (apply + 1 2 (list 3)) => 6
        (apply list (list 'a '(b))) => (a (b))
        (apply + (vector 1 2)) => 3
        (apply 1 ()) !! apply: expected a procedure, got 1
        "#,
    );
}

#[test]
fn operatives_get_their_operands_and_the_callers_environment() {
    check(
        r#"
        ((vau (a b) #ignore (list b a)) (never) x) => (x (never))
        (define def (vau (name form) env (eval (list define name form) env))) (def x (+ 1 2)) x => 3
        (define x 1) ((wrap (vau (a) #ignore a)) x) => 1
        (define x 1) ((wrap list) 'x) => (1)
        ((unwrap list) a b) => (a b)
        (map (lambda (f) (f #f #t)) (list and? or?)) => (#f #t)
        (define e (make-environment)) ($set! e x 5) (eval 'x e) => 5
        (eval 'car (make-environment)) !! `car` is not defined
        (define x 1) (eval 'x (make-environment (get-current-environment))) => 1
        (define e (make-environment)) ($set! e x 5) (apply (wrap (vau () d (eval 'x d))) () e) => 5
        (let ((x 2)) (eval 'x)) => 2
        (let ((if list)) (if 1 2 3)) => (1 2 3)
        (unwrap if) !! unwrap: expected a procedure, got #<operative if>
        "#,
    );
}

#[test]
fn a_test_must_be_a_boolean_and_only_the_chosen_branch_runs() {
    check(
        r#"
        (list (if #t 1 (never)) (if #f (never) 2) (if #f 1)) => (1 2 #inert)
        (cond (#f (never)) ((= 1 1) 1 2) (else (never))) => 2
        (cond (#f 1)) => #inert
        (list (and?) (or?) (and? #t #f (never)) (or? #f #t (never))) => (#t #f #f #t)
        (list (when #t 1 2) (when #f 1) (unless #f 3) (unless #t 4)) => (2 #inert 3 #inert)
        (if :null 1 2) !! expected #t or #f from a test, got :null
        (cond (() 1)) !! expected #t or #f from a test, got ()
        (or? 0 #t) !! expected #t or #f from a test, got 0
        (not? 0) !! not?: expected #t or #f, got 0
        (if) !! if: expected TEST THEN ELSE, got ()
        "#,
    );
}

#[test]
fn each_kind_of_let_has_its_own_scope() {
    check(
        r#"
        (define a 1) (let ((a 2) (b a)) (list a b)) => (2 1)
        (let* ((a 1) (f (lambda () a)) (a (+ a 1))) (list a (f))) => (2 1)
        (letrec ((e? (lambda (n) (or? (= n 0) (o? (- n 1))))) (o? (lambda (n) (and? (> n 0) (e? (- n 1)))))) (e? 9)) => #f
        (let loop ((n 3) (acc ())) (if (= n 0) acc (loop (- n 1) (cons n acc)))) => (1 2 3)
        (let* () (define a 1)) a !! `a` is not defined
        (define n 0) (define (up) (set! n (+ n 1))) (up) (up) n => 2
        (define n 0) (let ((n 1)) (set! n 2)) n => 0
        (set! n 1) !! set!: `n` is not defined
        (let ([a 1]) a) !! let: expected (NAME VALUE), in round brackets, got (vector a 1)
        "#,
    );
}

#[test]
fn an_error_goes_to_the_innermost_try() {
    check(
        r#"
        (try 1 (never)) => 1
        (list 1 (try (list 2 (car 3)) (lambda (e) e)) 4) => (1 "car: expected a pair, got 3" 4)
        (try (error "no" (list "a") 2) list) => ("no (\"a\") 2")
        (try (raise (list :code 7)) (lambda (e) (plist-get e :code))) => 7
        (try (try (raise 1) (lambda (e) (raise (+ e 1)))) list) => (2)
        (try (raise 1) list) (try (error "second") list) => ("second")
        (try 1 list) (raise :late) !! :late
        (try (error "a") 5) !! try: expected a procedure, got 5
        "#,
    );
}

#[test]
fn arithmetic_is_exact_or_an_error() {
    check(
        r#"
        (list (+) (*) (- 1) (- 10 1 2) (* 2 3.5) (/ 6 3) (/ 7 2) (/ 2)) => (0 1 -1 7 7.0 2 3.5 0.5)
        (list (quotient -7 2) (remainder -7 2) (modulo -7 2) (modulo 7 -2)) => (-3 -1 1 -1)
        (list (< 1 2 3) (< 1 3 2) (<= 1 1) (= 1 1.0) (>=? 2 3) (> 2 1)) => (#t #f #t #t #f #t)
        (list (min 2 1.5) (max 1 3 2) (abs -2) (floor -1.5) (ceiling 1.1) (round 2.5)) => (1.5 3 2 -2 2 2)
        (list (expt 2 100) (expt 2 -1)) => (1267650600228229401496703205376 0.5)
        (= 9007199254740993 9007199254740992) => #f
        (list (zero? 0.0) (even? -2) (odd? -3)) => (#t #t #t)
        (* (expt 2 126) 2) !! *: the result does not fit in 128 bits
        (- (expt -2 127)) !! -: the result does not fit in 128 bits
        (/ (expt -2 127) -1) !! /: the result does not fit in 128 bits
        (modulo (expt -2 127) -1) => 0
        (floor 1e300) !! floor: the result does not fit in 128 bits
        (* 1e300 1e300) !! *: the result is not a finite number
        (/ 1 0) !! /: division by zero
        (modulo 1 0) !! modulo: division by zero
        (< 2 1 "a") !! <: expected a number, got "a"
        "#,
    );
}

#[test]
fn lists_and_vectors_are_built_and_searched() {
    check(
        r#"
        (list (cons 1 2) (cadr '(1 2)) (cddr '(1 2)) (caddr '(1 2 3))) => ((1 . 2) 2 () 3)
        (append '(1) () #(2) '(3 4) ()) => (1 2 3 4)
        (list (length ()) (length #(1)) (reverse '(1 2)) (last '(1 2))) => (0 1 (2 1) 2)
        (list (take '(1 2) 1) (take '(1) 5) (drop '(1 2) 1) (drop () 1) (iota 2 5)) => ((1) (1) (2) () (5 6))
        (list (list-ref '(a b) 1) (list-ref #(a b) 0)) => (b a)
        (list-ref '(a b) 2) !! list-ref: expected an index below 2, got 2
        (list (map - #(1 2)) (map + '(1 2 3) '(10 20)) (filter odd? (iota 4))) => ((-1 -2) (11 22) (1 3))
        (map car 5) !! map: expected a list, got 5
        (define seen ()) (for-each (lambda (x) (set! seen (cons x seen))) '(1 2)) seen => (2 1)
        (list (fold cons () '(1 2)) (fold-left list 0 '(1 2)) (fold-right cons () '(1 2))) => ((2 1) ((0 1) 2) (1 2))
        (list (reduce '(5 1 1) - 0) (reduce () - 0)) => (3 0)
        (list (find odd? '(2 3 a)) (find odd? ()) (any? odd? '(2)) (every? odd? ())) => (3 :null #f #t)
        (sort '((2 a) (1 b) (2 c) (1 d)) (lambda (a b) (< (car a) (car b)))) => ((1 b) (1 d) (2 a) (2 c))
        (list (member? '("a") '(1 ("a"))) (member? 2 '(1))) => (#t #f)
        (list (assoc "b" '(("a" 1) ("b" 2))) (assoc "c" ())) => (("b" 2) ())
        (define v (make-vector 2 0)) (vector-set! v 1 :a) (list v (vector-ref v 1) (vector-length v)) => (#(0 :a) :a 2)
        (list (vector->list [1 (+ 1 1)]) (list->vector '(1))) => ((1 2) #(1))
        (vector-set! (vector) 0 1) !! vector-set!: expected an index below 0, got 0
        (vector-ref #(1) -1) !! vector-ref: expected an integer that is not negative, got -1
        (list (eqv? '(1) '(1)) (equal? '(1 #(2)) '(1 #(2))) (eqv? "a" "a") (equal? 1 1.0) (eqv? :a 'a)) => (#f #t #t #f #f)
        (map (lambda (is?) (is? ())) (list null? list? pair? vector? string? keyword?)) => (#t #t #f #f #f #f)
        (define reverse 1) (define %fold 2) (map - '(1)) => (-1)
        "#,
    );
}

#[test]
fn a_plist_is_searched_by_its_keys_alone() {
    check(
        r#"
        (list (plist-get '(:a :b :b 2) :b) (plist-get '(:a 1 :a 2) :a)) => (2 1)
        (list (plist-get () :a) (plist-get (plist-get () :a) :b) (plist-get () :a 7)) => (:null :null 7)
        (list (plist-put '(:a :b :b 2) :b 3) (plist-put '(:a 1) :b 2)) => ((:a :b :b 3) (:a 1 :b 2))
        (plist-keys '(:a 1 :b 2)) => (:a :b)
        (plist-get "text" :a) !! plist-get: expected a list of keywords and values, got "text"
        (plist-get '(:a) :a) !! plist-get: expected a list of keywords and values, got (:a)
        "#,
    );
}

#[test]
fn strings_are_counted_in_characters() {
    check(
        r#"
        (list (string-length "né→") (substring "né→x" 1 3) (substring "ab" 1 9) (substring "ab" 5)) => (3 "é→" "b" "")
        (substring "abc" 2 1) !! substring: expected an end of at least 2, got 1
        (list (string-index "é→x" "x") (string-index "a" "b")) => (2 :null)
        (list (string-split "a,,b" ",") (string-split " a  b ") (string-split "é→" "")) => (("a" "" "b") ("a" "b") ("é" "→"))
        (string-lines "a\r\nb\n") => ("a" "b")
        (list (String.concat) (String.concat "a" "b" "c") (string-join '("a" "b") ", ")) => ("" "abc" "a, b")
        (String.concat "a" 1) !! String.concat: expected a string, got 1
        (list (string-prefix? "abc" "a") (string-prefix? "a" "abc") (string-suffix? "abc" "c") (string-contains? "abc" "b")) => (#t #f #t #t)
        (list (string-replace "aXa" "a" "bb") (string-trim " a\n") (string-upcase "é") (string-downcase "É")) => ("bbXbb" "a" "É" "é")
        (map string->number '("12" "-1.5" "1e3" "x" "" "inf" "1e999")) => (12 -1.5 1000.0 :null :null :null :null)
        (list (number->string 1.0) (show '("a" :b)) (string->symbol "a") (keyword->string :a)) => ("1.0" "(\"a\" :b)" a "a")
        (json->string (string->json "{\"b\": [1, null], \"a\": {}}")) => "{\"b\":[1,null],\"a\":{}}"
        "#,
    );
}

#[test]
fn an_error_names_the_line_of_the_form_that_failed() {
    for (source, line) in [
        ("(list 1\n  (car 2))", 2),
        ("(list 1\n\n  missing)", 3),
        ("1\nmissing", 2),
        ("(car\n  (+ 1\n 2))", 1),
        ("(define (f)\n  (car 1))\n(f)", 2),
        ("\"two\nlines\" ; comment\n(map car 5)", 3),
        ("\n(filter\n (lambda (x) (+ x 1))\n '(1))", 2),
    ] {
        assert_eq!(failure(source).location(), Some(("test.ikr", line)), "{source}");
    }
}
