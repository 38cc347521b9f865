//! The variables that describe a sandbox to the programs in it.

use std::collections::BTreeMap;

use images::Image;

use super::{GIT_CONFIG, HOSTNAME, shell};
use crate::places::{HOME, RUNTIME_DIR};

/// What an attempt starts from. Every other source overrides these.
pub(crate) fn variables(image: &Image) -> BTreeMap<String, String> {
    let proxy = format!("http://{}", broker::PROXY_ADDRESS);
    // httpx cannot read `[::1]`, and not every client reads a range or takes a name for a suffix.
    let direct = &format!("localhost,.localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1,{HOSTNAME}");
    let ours = [
        ("HOME", HOME),
        ("USER", "agent"),
        ("LOGNAME", "agent"),
        ("HOSTNAME", HOSTNAME),
        ("XDG_RUNTIME_DIR", RUNTIME_DIR),
        ("SHELL", shell(image)),
        // A git that was built for /usr/local looks elsewhere.
        ("GIT_CONFIG_SYSTEM", GIT_CONFIG),
        ("HTTPS_PROXY", &proxy),
        ("https_proxy", &proxy),
        ("HTTP_PROXY", &proxy),
        ("http_proxy", &proxy),
        ("NO_PROXY", direct),
        ("no_proxy", direct),
    ];
    // `tput` fails with no TERM, and with `dumb` when it is asked for a colour.
    let unless_set = [("LANG", "C.UTF-8"), ("TERM", "xterm"), ("TMPDIR", "/tmp")];
    let mut env = BTreeMap::from(unless_set.map(|(name, value)| (name.into(), value.into())));
    env.extend(image.env.clone());
    env.extend(ours.map(|(name, value)| (name.into(), value.into())));
    env
}
