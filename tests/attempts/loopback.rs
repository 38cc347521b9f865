//! A test's own servers, on any port and by any local name.

use harness::Host;

use crate::{DOCS, OPEN, WITH_DOCS, rows};
use harness::prefix_of;

const SERVE: &str = r#"
    serve() {
        python3 -m http.server $2 --bind $1 >/dev/null 2>&1 &
        for try in $(seq 300); do curl -fso /dev/null http://127.0.0.1:$2/ && return; sleep 0.1; done
        false
    }"#;

#[test]
fn low_ports_and_local_names_work_for_every_client_with_no_egress_event() {
    let host = Host::new();
    let node = prefix_of("node");
    let script = format!(
        r#"PATH={node}/bin:$PATH {SERVE}
        serve 127.0.0.1 80; serve 127.0.0.1 443
        for at in 127.0.0.1 127.0.0.1:443 app.localhost a.b.localhost:443 0.0.0.0 0.0.0.0:443; do
            export URL=http://$at/README.md
            curl -fsS $URL
            python3 -c 'import os, urllib.request as r; os.write(1, r.urlopen(os.environ["URL"]).read())'
            node -e 'fetch(process.env.URL).then(r => r.text()).then(t => process.stdout.write(t))'
        done
        getent hosts app.localhost | cut -d' ' -f1; getent ahostsv4 0.0.0.0 | awk 'NR == 1 {{ print $1 }}'
        python3 -c 'import socket; socket.getfqdn("127.0.0.9")'"#
    );
    let ran = host.run(&host.project(OPEN), &["--read-only", &node], &script);
    assert_eq!(host.events(&ran.receipt("no_change"), "egress").len(), 0, "{ran}");
    assert_eq!(ran.stderr, "readme\n".repeat(18) + "127.0.0.1\n0.0.0.0\n");
}

#[test]
fn egress_by_name_needs_no_proxy_variable_and_works_beside_a_server_on_every_address() {
    let host = Host::new();
    let _origin = host.origin(DOCS, |_| sealed::respond(200, "text/plain", "outside\n"));
    let repo = host.project(WITH_DOCS);
    for address in ["0.0.0.0", "::"] {
        let script = format!(
            "{SERVE}
            unset HTTPS_PROXY https_proxy HTTP_PROXY http_proxy
            curl -fsS --cacert $CA https://{DOCS}/
            serve {address} 443
            curl -fsS --cacert $CA https://{DOCS}/
            curl -fsS http://127.0.0.2:443/README.md"
        );
        let ran = host.run(&repo, &[], &script);
        let allowed = &ran.receipt("no_change")["network"]["allowed"];
        assert_eq!(rows(allowed, &["host", "connections"]), [format!("{DOCS} 2")]);
        assert_eq!(ran.stderr, "outside\noutside\nreadme\n");
    }
}
