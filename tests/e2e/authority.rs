//! Restrictions only tighten on the way down, whatever the roles are.

use brood_protocol::snapshot::{Network, Snapshot};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{RngSeed, TestRunner};

use crate::harness::script::{agent_as, say};
use crate::harness::*;

const LEVELS: usize = 4;

#[derive(Debug)]
struct Role {
    read_only: bool,
    network: Option<bool>,
    disallowed: Vec<&'static str>,
    max_depth: usize,
}

fn roles() -> impl Strategy<Value = Role> {
    let disallowed = subsequence(vec!["write", "BASH", "gr*", "edit", "mcp__*"], 0..=2);
    let (read_only, network) = (prop::bool::weighted(0.2), any::<Option<bool>>());
    (read_only, network, disallowed, select(vec![0, 1, 2, 5, 5, 5, 5])).prop_map(
        |(read_only, network, disallowed, max_depth)| Role {
            read_only,
            network,
            disallowed,
            max_depth,
        },
    )
}

/// The snapshots of a session's runs, which its children are built from, oldest first.
fn snapshots(world: &World, session: &Value) -> Vec<Snapshot> {
    let db = rusqlite::Connection::open(world.global.join("state/brood.db")).unwrap();
    let sql = "SELECT charter -> 'snapshot' FROM runs JOIN charters ON run_number = number
               WHERE session_id = ? ORDER BY number";
    let mut query = db.prepare(sql).unwrap();
    let rows = query.query_map([text(session)], |row| row.get::<_, String>(0)).unwrap();
    rows.map(|json| serde_json::from_str(&json.unwrap()).unwrap()).collect()
}

#[test]
fn a_descendant_never_has_fewer_restrictions() {
    let world = World::new();
    world.config("[limits]\nmax_depth = 5\n[sandbox]\nnetwork = true");
    let names: [_; LEVELS] = std::array::from_fn(|level| format!("level{level}"));
    let delegates =
        names.windows(2).map(|it| (&*it[0], vec![agent_as(&it[1], &it[1]), say("Done.")]));
    world.script(delegates.chain([("", vec![say("Done.")])]));
    let (_process, socket) = world.serve(&["--sidecar"]);

    let config = ProptestConfig { rng_seed: RngSeed::Fixed(11), cases: 64, ..Default::default() };
    let chains = (prop::collection::vec(roles(), LEVELS), prop::bool::weighted(0.1));
    let checked = TestRunner::new(config).run(&chains, |(chain, is_session_read_only)| {
        for (name, Role { read_only, network, disallowed, max_depth }) in names.iter().zip(&chain) {
            let network = network.map(|it| format!("network: {it}")).unwrap_or_default();
            let keys = format!("read_only: {read_only}\nmax_depth: {max_depth}\n{network}");
            world.role(name, &format!("{keys}\ndisallowed_tools: {disallowed:?}"));
        }
        let mut host = Connection::to(&socket);
        host.open(&world.project, json!({"readOnly": is_session_read_only}));
        let top = host.spawn_with(json!({"role": names[0], "prompt": names[0]}));
        prop_assert_eq!(&host.wait(&top)["status"], "completed");

        let snapshots = snapshots(&world, &host.session);
        let reaches = chain.iter().enumerate().map(|(level, role)| level + 1 + role.max_depth);
        prop_assert_eq!(snapshots.len(), reaches.chain([LEVELS]).min().unwrap());
        for (level, Snapshot { confinement, builtin_tools, .. }) in snapshots.iter().enumerate() {
            let above = &chain[..=level];
            let read_only = is_session_read_only || above.iter().any(|role| role.read_only);
            let is_offline = above.iter().any(|role| role.network == Some(false));
            prop_assert_eq!(confinement.read_only, read_only);
            prop_assert_eq!(confinement.network == Network::Forbidden, is_offline);
            for (tool, pattern) in [("write", "write"), ("bash", "BASH"), ("grep", "gr*")] {
                let is_denied = above.iter().any(|role| role.disallowed.contains(&pattern))
                    || (read_only && tool == "write");
                prop_assert_eq!(builtin_tools.iter().any(|it| it == tool), !is_denied);
            }
        }
        Ok(())
    });
    checked.unwrap();
}
