use harness::Host;

#[test]
fn the_demo_shows_a_fix_the_lock_the_gate_and_a_denied_host() {
    let host = Host::new();
    let demo = host.runnerd(&["demo"]).exits(0);
    for text in ["Published", "Permission denied", "301 of at most 200 lines", "other.example.com"]
    {
        demo.says(text);
    }
    assert_eq!(host.names.queries(), [""; 0]);
}
