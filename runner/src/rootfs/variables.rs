//! The variables that describe a sandbox to the programs in it.

use std::collections::BTreeMap;

use images::Image;

use super::{GIT_CONFIG, HOME, shell};

/// What an attempt starts from. Every other source overrides these.
pub(crate) fn variables(image: &Image) -> BTreeMap<String, String> {
    let proxy = format!("http://{}", broker::PROXY_ADDRESS);
    // httpx cannot read `[::1]`.
    let direct = "localhost,127.0.0.1,::1,sandbox";
    let ours = [
        ("HOME", HOME),
        ("USER", "agent"),
        ("LOGNAME", "agent"),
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
    let mut env = BTreeMap::from([("LANG".into(), "C.UTF-8".into())]);
    env.extend(image.env.clone());
    env.extend(ours.map(|(name, value)| (name.into(), value.into())));
    env
}
