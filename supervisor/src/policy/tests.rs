//! A tree of specs, made with no actor, run or session.

use std::sync::Arc;

use brood_protocol::api::{ErrorCode, Run, RunId, RunSpawn};
use brood_protocol::snapshot::{Network, Scope};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::mcp_access::{self, Need, ServerIdentity};
use super::{Inherited, NewRun, RunSpec};
use crate::base::places::{Places, Project};
use crate::config::Settings;
use crate::library::LibraryView;
use crate::roles::{Dialect, parse};

struct Machine {
    _root: TempDir,
    places: Places,
    view: LibraryView,
    session: Inherited,
}

impl Machine {
    fn new(settings: Value) -> Self {
        let root = tempfile::tempdir().unwrap();
        let cwd = root.path().join("project");
        std::fs::create_dir(&cwd).unwrap();
        let settings = Settings::from_json(settings.as_object().unwrap().clone(), &cwd).unwrap();
        let project = Project::around(&cwd).unwrap();
        Self {
            places: Places::under(root.path()),
            view: LibraryView::of_session(settings),
            session: Inherited {
                project,
                is_session_read_only: false,
                may_get_hosts: false,
                parent: None,
                depth: 0,
            },
            _root: root,
        }
    }

    fn spec(&self, mut fields: Value, inherited: &Inherited) -> Result<RunSpec, ErrorCode> {
        fields["description"] = "A role.".into();
        let role = &parse::define("role", fields.as_object().unwrap(), Dialect::Brood).unwrap();
        let new = NewRun {
            id: &RunId::random(),
            role,
            order: &RunSpawn::default(),
            attachments: &[],
            workflow: None,
        };
        RunSpec::new(new, inherited, &self.view, &self.places).map_err(|error| error.code)
    }

    fn below(&self, fields: Value, above: &Inherited) -> Inherited {
        let parent = Some(Arc::new(self.spec(fields, above).unwrap()));
        Inherited { parent, depth: above.depth + 1, ..above.clone() }
    }
}

#[test]
fn restrictions_reach_a_grandchild_and_resources_do_not() {
    let machine = Machine::new(json!({"limits": {"maxDepth": 3}}));
    let top = json!({"tools": "agent", "network": false, "disallowed_tools": "grep, Bash(rm *)"});
    let middle = machine.below(json!({"read_only": true}), &machine.below(top, &machine.session));
    let leaf = machine.spec(json!({"network": true}), &middle).unwrap();

    assert_eq!(leaf.snapshot.builtin_tools, ["read", "find", "ls", "bash", "web_fetch", "agent"]);
    assert!(leaf.snapshot.confinement.read_only);
    assert_eq!(leaf.snapshot.confinement.network, Network::Forbidden);
    assert_eq!(leaf.tool_rules[0].deny, ["rm *"]);
    assert_eq!(leaf.levels_below, 0);
    let too_deep = machine.spec(json!({}), &machine.below(json!({}), &middle));
    assert_eq!(too_deep.unwrap_err(), ErrorCode::DepthExceeded);
}

#[test]
fn a_resume_can_only_lose_authority() {
    let machine = Machine::new(json!({}));
    let mut spec = machine.spec(json!({"tools": "read, write"}), &machine.session).unwrap();
    let run = Run { depth: 1, ..Run::default() };
    let read_only = Inherited { is_session_read_only: true, ..machine.session.clone() };
    for inherited in [&read_only, &machine.session] {
        spec.tighten(&run, inherited, &machine.view, &machine.places).unwrap();
        assert_eq!(spec.snapshot.builtin_tools, ["read"]);
        assert!(spec.snapshot.confinement.read_only);
    }
}

#[test]
fn a_run_reaches_only_the_servers_and_tools_that_its_role_allows() {
    let machine =
        Machine::new(json!({"mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}}}));
    let selects = json!([{"scope": "session", "name": "a"}]);
    let role = json!({"read_only": true, "load_mcp": true, "mcp_servers": selects});
    let snapshot = machine.spec(role, &machine.session).unwrap().snapshot;
    let allows = |name: &str, is_read_only| {
        let identity = ServerIdentity { scope: Scope::Session, name: name.into() };
        let need = Need::Tool { name: "tool", is_read_only };
        mcp_access::check(&snapshot, &machine.view, &identity, need).is_ok()
    };
    assert_eq!([allows("a", true), allows("a", false), allows("b", true)], [true, false, false]);
}
