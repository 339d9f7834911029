//! Network hosts, as settings list them and as a connection names them.

use std::borrow::Cow;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

/// What a host with no port stands for.
const WEB_PORTS: [u16; 2] = [80, 443];

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// A name or an address. Each has one spelling, so equal hosts compare equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum HostName {
    /// In lower case, with no final dot.
    Domain(String),
    Address(IpAddr),
}

/// Where a connection is to go.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Destination {
    pub name: HostName,
    pub port: u16,
}

/// One entry of a list: `example.com`, `*.example.com` or an address, each with an optional port.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    name: HostName,
    /// It stands for the names below `name`, and not for `name` itself.
    is_wildcard: bool,
    port: Option<u16>,
}

/// All of the network, none of it, or these hosts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum NetworkSetting {
    All(bool),
    Hosts(Vec<HostPattern>),
}

impl NetworkSetting {
    pub const OFF: Self = Self::All(false);
    pub const ON: Self = Self::All(true);

    pub fn hosts(&self) -> Option<&[HostPattern]> {
        match self {
            Self::All(_) => None,
            Self::Hosts(hosts) => Some(hosts),
        }
    }
}

impl HostName {
    /// Whether it means this machine, whatever a name server says.
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
            Self::Address(address) => address.is_loopback(),
        }
    }
}

impl HostPattern {
    pub fn name(&self) -> &HostName {
        &self.name
    }

    pub fn is_wildcard(&self) -> bool {
        self.is_wildcard
    }

    /// Those that it names outright, of which a wildcard has none.
    pub fn destinations(&self) -> impl Iterator<Item = Destination> {
        let ports = self.port.as_ref().map_or(&WEB_PORTS[..], std::slice::from_ref);
        let named = ports.iter().filter(|_| !self.is_wildcard);
        named.map(|&port| Destination { name: self.name.clone(), port })
    }

    pub fn matches(&self, Destination { name, port }: &Destination) -> bool {
        self.has_port(*port)
            && if self.is_wildcard { self.is_above(name) } else { self.name == *name }
    }

    /// Whether `other` allows all that this does. A plain name may lead to a private address and
    /// a wildcard may not, so no wildcard holds a plain name.
    pub fn is_within(&self, other: &Self) -> bool {
        self.is_wildcard == other.is_wildcard
            && (self.name == other.name || other.is_wildcard && other.is_above(&self.name))
            && self.port.map_or(other.port.is_none(), |port| other.has_port(port))
    }

    fn has_port(&self, port: u16) -> bool {
        self.port.map_or(WEB_PORTS.contains(&port), |own| own == port)
    }

    fn is_above(&self, name: &HostName) -> bool {
        let (HostName::Domain(own), HostName::Domain(name)) = (&self.name, name) else {
            return false;
        };
        name.strip_suffix(own).is_some_and(|start| start.ends_with('.'))
    }
}

/// The entry that a person would write for it.
impl From<&Destination> for HostPattern {
    fn from(Destination { name, port }: &Destination) -> Self {
        let port = Some(*port).filter(|port| !WEB_PORTS.contains(port));
        Self { name: name.clone(), is_wildcard: false, port }
    }
}

impl FromStr for HostName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(inside) = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            let address: Ipv6Addr = inside.parse().map_err(|_| "that is no IPv6 address")?;
            return Ok(Self::Address(address.to_canonical()));
        }
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_label = |label: &str| {
            (1..=MAX_LABEL_BYTES).contains(&label.len())
                && label.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
        };
        let last = name.rsplit('.').next().unwrap_or_default();
        if !name.is_ascii() {
            Err("write an international name in its xn-- form")
        } else if name.contains('*') {
            Err("a wildcard is written *.example.com; for every host, use `network = true`")
        } else if name.len() > MAX_NAME_BYTES || !name.split('.').all(is_label) {
            Err("expected a name such as example.com, or an IP address")
        } else if last.bytes().all(|it| it.is_ascii_digit()) || last.starts_with("0x") {
            // A resolver would take `127.1` or `0x7f000001` for an address.
            Err("write an IPv4 address as four decimal numbers")
        } else {
            Ok(Self::Domain(name))
        }
    }
}

/// The error never quotes the text, which may be a URL with a password.
impl FromStr for HostPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains(['/', '@']) {
            return Err("expected a host such as example.com, with no scheme, path or range");
        }
        let (name, port) = match text.rsplit_once(':') {
            Some((name, port)) if !name.contains(':') || name.ends_with(']') => {
                let port = port.parse().ok().filter(|port| *port != 0);
                (name, Some(port.ok_or("a port is a number from 1 to 65535")?))
            }
            _ => (text, None),
        };
        let below = name.strip_prefix("*.");
        match below.unwrap_or(name).parse()? {
            HostName::Address(_) if below.is_some() => Err("an address takes no wildcard"),
            name => Ok(Self { name, is_wildcard: below.is_some(), port }),
        }
    }
}

impl TryFrom<String> for HostPattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Domain(name) => formatter.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(formatter, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.name, self.port)
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", if self.is_wildcard { "*." } else { "" }, self.name)?;
        self.port.map_or(Ok(()), |port| write!(formatter, ":{port}"))
    }
}

impl JsonSchema for HostPattern {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "HostPattern".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

/// By hand, since `untagged` would hide what is wrong with an entry.
impl<'de> Deserialize<'de> for NetworkSetting {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SettingVisitor)
    }
}

struct SettingVisitor;

impl<'de> Visitor<'de> for SettingVisitor {
    type Value = NetworkSetting;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("true, false or a list of hosts")
    }

    fn visit_bool<E>(self, is_on: bool) -> Result<Self::Value, E> {
        Ok(NetworkSetting::All(is_on))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, hosts: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(hosts)).map(NetworkSetting::Hosts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_one_spelling() {
        for (written, meant) in [
            ("Example.COM.", "example.com"),
            ("*.example.com:8443", "*.example.com:8443"),
            ("::1", "[::1]"),
            ("[0:0::1]:80", "[::1]:80"),
            ("[::ffff:10.0.0.1]:80", "10.0.0.1:80"),
        ] {
            let pattern: HostPattern = written.parse().unwrap();
            assert_eq!(pattern.to_string(), meant);
            assert_eq!(meant.parse(), Ok(pattern));
        }
    }

    #[test]
    fn a_bad_host_is_refused_with_its_cause() {
        for (written, cause) in [
            ("https://example.com", "no scheme"),
            ("10.0.0.0/8", "range"),
            ("*", "`network = true`"),
            ("a*.example.com", "wildcard"),
            ("*.10.0.0.1", "no wildcard"),
            ("example.com:0", "port"),
            ("example.com:*", "port"),
            ("127.1", "four decimal"),
            ("0x7f000001", "four decimal"),
            ("0177.0.0.1", "four decimal"),
            ("bücher.example", "xn--"),
            ("a.test\0.example.com", "expected a name"),
            ("a..b", "expected a name"),
            ("", "expected a name"),
        ] {
            let error = written.parse::<HostPattern>().unwrap_err();
            assert!(error.contains(cause), "{written}: {error}");
        }
    }
}
