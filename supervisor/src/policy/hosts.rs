//! Which network hosts a run may reach. Nothing here resolves a name or asks a person.

use std::net::{IpAddr, Ipv4Addr};

use brood_protocol::hosts::{Destination, HostPattern, NetworkSetting};
use brood_protocol::snapshot::{Confinement, Hosts, Network};

use crate::config::Sandbox;

/// What the lists say of a destination, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listing {
    /// Not even a person may be asked.
    Forbidden,
    Unlisted,
    /// A wildcard or `network: true` covers it, so it must have a public address.
    Covered,
    /// That very name or address is listed, so any address will do.
    Named,
}

pub fn listing(network: Network, hosts: &Hosts, to: &Destination) -> Listing {
    let own = match network {
        Network::Forbidden => return Listing::Forbidden,
        Network::Off => in_list(&hosts.own, to),
        Network::On => Listing::Covered,
    };
    let limited = hosts.limits.iter().map(|limit| in_list(limit, to)).fold(own, Listing::min);
    limited.max(in_list(&hosts.added, to))
}

pub fn in_list(list: &[HostPattern], to: &Destination) -> Listing {
    let kind = |it: &HostPattern| if it.is_wildcard() { Listing::Covered } else { Listing::Named };
    list.iter().filter(|it| it.matches(to)).map(kind).max().unwrap_or(Listing::Unlisted)
}

/// What a run gets, given what its role says and what binds its parent. With `takes_default`, a
/// role that says nothing gets what `[sandbox]` says.
pub fn grant(
    role: Option<&NetworkSetting>,
    takes_default: bool,
    above: Option<&Confinement>,
    sandbox: &Sandbox,
) -> (Network, Hosts) {
    if role == Some(&NetworkSetting::OFF)
        || above.is_some_and(|it| it.network == Network::Forbidden)
    {
        return (Network::Forbidden, Hosts::default());
    }
    let mut limits = above.map(|it| it.hosts.limits.clone()).unwrap_or_default();
    limits.extend(role.and_then(NetworkSetting::hosts).map(Vec::from));
    let (network, own) = match role.or(takes_default.then_some(&sandbox.network)) {
        Some(NetworkSetting::All(true)) => match limits.last() {
            Some(limit) => (Network::Off, limit.clone()),
            None => (Network::On, Vec::new()),
        },
        Some(NetworkSetting::Hosts(own)) => (Network::Off, own.clone()),
        Some(NetworkSetting::All(false)) | None => (Network::Off, Vec::new()),
    };
    (network, Hosts { own, limits, added: sandbox.added_hosts.clone(), may_grow: false })
}

/// For a resume. What a person gives this invocation is new, and the rest can only shrink.
pub fn resume(frozen: &mut Confinement, present: &Confinement, may_widen: bool) {
    if frozen.network.min(present.network) == Network::Forbidden {
        (frozen.network, frozen.hosts) = (Network::Forbidden, Hosts::default());
        return;
    }
    let (had, now) = (&mut frozen.hosts, &present.hosts);
    match (frozen.network, present.network) {
        (Network::On, _) => (frozen.network, had.own) = (present.network, now.own.clone()),
        (_, Network::On) if may_widen && had.limits.is_empty() => frozen.network = Network::On,
        (_, Network::On) => {}
        _ => had.own.retain(|host| now.own.iter().any(|it| host.is_within(it))),
    }
    for limit in &now.limits {
        if !had.limits.contains(limit) {
            had.limits.push(limit.clone());
        }
    }
    (had.added, had.may_grow) = (now.added.clone(), now.may_grow);
}

/// False for loopback, private, link-local and other addresses that are not on the internet.
pub fn is_public(address: IpAddr) -> bool {
    let embedded = |high: u16, low: u16| {
        is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
    };
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                // Azure's host agent.
                | [168, 63, 129, 16]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address inside.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
            // Teredo.
            [0x2001, 0, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};
    use proptest::test_runner::RngSeed;

    use super::*;

    const PATTERNS: [&str; 6] =
        ["a.test", "x.a.test", "*.a.test", "*.test", "*.a.test:443", "x.a.test:8080"];

    fn to(name: &str, port: u16) -> Destination {
        Destination { name: name.parse().unwrap(), port }
    }

    fn list(hosts: &[&str]) -> NetworkSetting {
        NetworkSetting::Hosts(hosts.iter().map(|it| it.parse().unwrap()).collect())
    }

    /// The last run of a chain of roles.
    fn last_of(roles: &[Option<NetworkSetting>], network: &NetworkSetting) -> Confinement {
        let sandbox = Sandbox { network: network.clone(), ..Sandbox::default() };
        let below = |above: Option<Confinement>, role: &Option<_>| {
            let (network, hosts) = grant(role.as_ref(), true, above.as_ref(), &sandbox);
            Some(Confinement { network, hosts, ..Confinement::default() })
        };
        roles.iter().fold(None, below).unwrap()
    }

    fn judge(run: &Confinement, to: &Destination) -> Listing {
        listing(run.network, &run.hosts, to)
    }

    fn setting() -> impl Strategy<Value = NetworkSetting> {
        let hosts = subsequence(&PATTERNS, 0..4).prop_map(|it| list(&it));
        prop_oneof![1 => any::<bool>().prop_map(NetworkSetting::All), 2 => hosts]
    }

    fn roles() -> impl Strategy<Value = Vec<Option<NetworkSetting>>> {
        prop::collection::vec(prop::option::of(setting()), 1..4)
    }

    fn destination() -> impl Strategy<Value = Destination> {
        (
            select(&["a.test", "x.a.test", "y.x.a.test", "b.test", "c.example"]),
            select(&[80, 443, 8080]),
        )
            .prop_map(|(name, port)| to(name, port))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn no_run_reaches_past_a_list_above_it(roles in roles(), config in setting(), to in destination()) {
            let last = judge(&last_of(&roles, &config), &to);
            for role in roles.iter().filter(|it| it.as_ref().is_some_and(|it| *it != NetworkSetting::ON)) {
                prop_assert!(last <= judge(&last_of(std::slice::from_ref(role), &config), &to));
            }
        }

        #[test]
        fn a_resume_reaches_no_new_host(
            roles in roles(), before in setting(), after in setting(), to in destination(),
        ) {
            let (frozen, present) = (last_of(&roles, &before), last_of(&roles[roles.len() - 1..], &after));
            let mut resumed = frozen.clone();
            resume(&mut resumed, &present, false);
            let reaches = |run| judge(run, &to) >= Listing::Covered;
            prop_assert!(!reaches(&resumed) || reaches(&frozen) && reaches(&present));
        }
    }

    #[test]
    fn a_list_names_hosts_and_ports() {
        let run =
            last_of(&[Some(list(&["a.test", "*.b.test", "10.0.0.1:81"]))], &NetworkSetting::ON);
        for (name, port, expected) in [
            ("A.test.", 443, Listing::Named),
            ("a.test", 22, Listing::Unlisted),
            ("x.a.test", 443, Listing::Unlisted),
            ("x.y.b.test", 80, Listing::Covered),
            ("b.test", 80, Listing::Unlisted),
            ("notb.test", 80, Listing::Unlisted),
            ("[::ffff:a00:1]", 81, Listing::Named),
            ("10.0.0.1", 80, Listing::Unlisted),
        ] {
            assert_eq!(judge(&run, &to(name, port)), expected, "{name}:{port}");
        }
    }

    #[test]
    fn only_addresses_on_the_internet_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.100.100.200 127.9.9.9 169.254.1.1 172.31.0.1 192.168.0.1 \
            224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: \
            2001::1 fc00::1 fd00:1::1 fe80::1 fec0::1 ff02::1";
        let public = "203.0.113.1 172.32.0.1 100.128.0.1 2001:db8::1 64:ff9b::cb00:7101";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
