//! Points a sandbox's programs at its proxy.

use brood_protocol::keeper::Environment;
use brood_protocol::snapshot::Hosts;

use crate::os::linux::proxy_socket::ADDRESS;

/// These reach the sandbox's own servers, and those of the machine's that are listed.
const OWN_NAMES: &str = "localhost,127.0.0.1,::1,0.0.0.0";

/// Tools would prefer these.
const RIVALS: [&str; 3] = ["all_proxy", "npm_config_proxy", "npm_config_https-proxy"];

/// These tools would give up on a connection before a person has answered.
const TIMEOUTS: [&str; 3] = ["CARGO_HTTP_TIMEOUT", "PIP_TIMEOUT", "UV_HTTP_TIMEOUT"];
const TIMEOUT_SECONDS: &str = "300";

pub fn add(environment: &mut Environment, hosts: &Hosts) {
    environment.0.retain(|(name, _)| !RIVALS.iter().any(|it| name.eq_ignore_ascii_case(it)));
    let mut set = |name: &str, value: &str| environment.0.push((name.into(), value.into()));
    let url = format!("http://{ADDRESS}");
    for (name, value) in [("http_proxy", &*url), ("https_proxy", &url), ("no_proxy", OWN_NAMES)] {
        set(name, value);
        set(&name.to_uppercase(), value);
    }
    if !hosts.is_empty() {
        // Without these, cargo prefers the proxy in its config, and Node and Yarn use none.
        for name in ["CARGO_HTTP_PROXY", "YARN_HTTPS_PROXY"] {
            set(name, &url);
        }
        set("NODE_USE_ENV_PROXY", "1");
    }
    if hosts.may_grow {
        for name in TIMEOUTS {
            set(name, TIMEOUT_SECONDS);
        }
    }
}
