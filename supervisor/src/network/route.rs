//! The check that all traffic passes, and the connection that follows from it.
//!
//! A name is judged before it is resolved, since a lookup can carry data out. It is then resolved
//! once, and only the addresses that were checked are dialled.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;
use std::{fmt, io};

use brood_protocol::hosts::{Destination, HostName};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};

use super::Gate;
use crate::policy::hosts::{Listing, is_public};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// How long one address is tried alone, so that broken IPv6 costs little.
const HEAD_START: Duration = Duration::from_millis(250);

/// From `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy` in brood's own environment.
static USERS_PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

pub enum Route {
    Direct(Vec<SocketAddr>),
    /// Through the user's own proxy, which is given the name.
    Upstream(Box<Intercept>),
}

/// How a destination was come by.
#[derive(Clone, Copy)]
pub struct Purpose {
    pub is_tls: bool,
    /// A server chose it, so nobody is asked to let it lead to a private address.
    pub is_redirect: bool,
}

pub enum Failure {
    Refused(Destination, String),
    Unreachable(Destination, io::Error),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(to, reason) => write!(formatter, "brood refused {to}: {reason}"),
            Self::Unreachable(to, error) => write!(formatter, "brood cannot reach {to}: {error}"),
        }
    }
}

pub async fn check(gate: &dyn Gate, to: &Destination, purpose: Purpose) -> Result<Route, Failure> {
    let refuse = |reason: String| {
        gate.record(to, Err(&reason));
        Failure::Refused(to.clone(), reason)
    };
    let private = || refuse(format!("its address is private or local. {}", gate.advice(to)));
    // A person who is asked about one of these can see where it leads.
    let is_plainly_private = match to.name {
        HostName::Address(address) => !is_public(address),
        HostName::Domain(_) => to.name.is_loopback(),
    };
    let listing = gate.listing(to);
    let reason = match listing {
        Listing::Forbidden => return Err(refuse("a role says `network: false`".into())),
        Listing::Unlisted if is_plainly_private && purpose.is_redirect => return Err(private()),
        Listing::Unlisted => gate.ask(to, None).await.map_err(refuse)?,
        Listing::Covered => "a wildcard or `network: true` covers it".into(),
        Listing::Named => "it is listed".into(),
    };
    let allow = || gate.record(to, Ok(&reason));
    let is_approved = listing == Listing::Unlisted;
    let takes_any_address = listing == Listing::Named || is_approved && is_plainly_private;

    let upstream = upstream(to, purpose);
    let found = match &upstream {
        Some(_) if takes_any_address => Vec::new(),
        // Behind a proxy, outside names often resolve only there.
        Some(_) => resolve(to).await.unwrap_or_default(),
        None => resolve(to).await.map_err(|error| {
            allow();
            Failure::Unreachable(to.clone(), error)
        })?,
    };
    let as_host = |it: &SocketAddr| Destination {
        name: HostName::Address(it.ip().to_canonical()),
        port: it.port(),
    };
    let is_allowed = |it: &SocketAddr| {
        takes_any_address || is_public(it.ip()) || gate.listing(&as_host(it)) == Listing::Named
    };
    let (mut allowed, others): (Vec<_>, Vec<_>) = found.into_iter().partition(is_allowed);
    if let ([], [first, ..]) = (&allowed[..], &others[..]) {
        if !is_approved || purpose.is_redirect {
            return Err(private());
        }
        let answer = gate.ask(&as_host(first), Some(to)).await;
        answer.map_err(|why| refuse(format!("it leads to a private address, and {why}")))?;
        allowed.push(*first);
    } else if upstream.is_some() && !others.is_empty() {
        // The user's proxy could pick any of them.
        return Err(private());
    }
    allow();
    Ok(upstream.map_or(Route::Direct(allowed), |it| Route::Upstream(Box::new(it))))
}

fn upstream(to: &Destination, purpose: Purpose) -> Option<Intercept> {
    let scheme = if purpose.is_tls { "https" } else { "http" };
    let uri = format!("{scheme}://{to}").parse().ok().filter(|_| !to.name.is_loopback())?;
    USERS_PROXIES.intercept(&uri)
}

async fn resolve(to: &Destination) -> io::Result<Vec<SocketAddr>> {
    let found: Vec<_> = match &to.name {
        HostName::Address(address) => vec![(*address, to.port).into()],
        HostName::Domain(_) if to.name.is_loopback() => {
            vec![([127, 0, 0, 1], to.port).into(), ([0, 0, 0, 0, 0, 0, 0, 1], to.port).into()]
        }
        HostName::Domain(name) => {
            timeout(LOOKUP_TIMEOUT, lookup_host((name.as_str(), to.port))).await??.collect()
        }
    };
    if found.is_empty() { Err(io::Error::other("it has no address")) } else { Ok(found) }
}

impl Route {
    /// Connects to the destination, or to the user's proxy.
    pub async fn dial(&self) -> io::Result<TcpStream> {
        let stream = match self {
            Self::Direct(addresses) => {
                timeout(CONNECT_TIMEOUT, first_to_answer(addresses)).await??
            }
            Self::Upstream(proxy) => {
                let uri = proxy.uri();
                if uri.scheme_str() != Some("http") {
                    return Err(io::Error::other("your own proxy's URL must start with http://"));
                }
                let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
                let connect = TcpStream::connect((host, uri.port_u16().unwrap_or(80)));
                let failed = |error| io::Error::other(format!("your own proxy failed: {error}"));
                timeout(CONNECT_TIMEOUT, connect).await?.map_err(failed)?
            }
        };
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

async fn first_to_answer(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let (mut untried, mut attempts) = (addresses.iter(), FuturesUnordered::new());
    let mut last_error = io::ErrorKind::AddrNotAvailable.into();
    loop {
        attempts.extend(untried.next().map(|address| TcpStream::connect(*address)));
        tokio::select! {
            attempt = attempts.next() => match attempt {
                Some(Ok(stream)) => return Ok(stream),
                Some(Err(error)) => last_error = error,
                None => return Err(last_error),
            },
            () = sleep(HEAD_START), if untried.len() > 0 => {}
        }
    }
}
