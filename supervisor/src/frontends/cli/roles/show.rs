//! Roles, skills and extensions for a person to read.

use std::collections::BTreeMap;

use brood_protocol::api::{Availability, ListedRole, Listing, RoleDetail, Roles, Source};

use crate::frontends::cli::text;

/// A problem that many roles share is told once, with this many of their names.
const NAMES_PER_PROBLEM: usize = 5;

pub fn roles(Roles { roles, skipped }: &Roles) -> String {
    let heading = ["ROLE", "SOURCE", "NOTE", "MODEL", "DESCRIPTION"].map(String::from);
    let row = |role: &ListedRole| {
        let note = match role.listing.status {
            Availability::Usable if role.read_only => "read-only".into(),
            Availability::Usable => String::new(),
            status => status.to_string(),
        };
        let model = text::brief(
            &text::runs_on(&role.runner, &role.cluster, role.model.as_deref().unwrap_or_default()),
            64,
        );
        [
            text::line(&role.listing.name),
            source(role),
            note,
            model,
            text::brief(&role.description, 60),
        ]
    };
    let mut sharing: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for role in roles {
        role.problems
            .iter()
            .for_each(|problem| sharing.entry(problem).or_default().push(&role.listing.name));
    }
    let problems = sharing.into_iter().map(|(problem, names)| {
        match names.split_at_checked(NAMES_PER_PROBLEM) {
            Some((shown, more @ [_, ..])) => {
                format!("{} and {} more: {problem}", shown.join(", "), more.len())
            }
            _ => format!("{}: {problem}", names.join(", ")),
        }
    });
    let skipped = skipped.iter().map(ToString::to_string);
    let notes: String =
        problems.chain(skipped).map(|note| format!("\n{}", text::line(&note))).collect();
    let table = text::table(&Vec::from_iter([heading].into_iter().chain(roles.iter().map(row))));
    if notes.is_empty() { table } else { format!("{table}\n{notes}") }
}

pub fn role(detail: &RoleDetail) -> String {
    format!("{}\n\n{}", summary(detail), text::lines(&detail.prompt))
}

pub fn summary(RoleDetail { role, overlay, .. }: &RoleDetail) -> String {
    let servers = role.mcp_servers.iter().filter(|_| role.load_mcp);
    let servers: Vec<_> =
        servers.map(|it| format!("{} ({})", it.name, Source::from(it.scope))).collect();
    let yes = |is_on: bool| if is_on { "yes".into() } else { String::new() };
    let facts = [
        ("role", role.listing.name.clone()),
        ("description", role.description.clone()),
        ("source", source(role)),
        ("file", path(&role.listing)),
        ("status", role.listing.status.to_string()),
        ("runner", role.runner.clone().unwrap_or_default()),
        ("cluster", role.cluster.clone().unwrap_or_default()),
        ("model", role.model.clone().unwrap_or_default()),
        ("thinking", text::name(role.thinking)),
        ("tools", if role.tools.is_empty() { "none".into() } else { role.tools.join(", ") }),
        ("read-only", yes(role.read_only)),
        ("network", role.network.iter().map(|it| serde_json::json!(it).to_string()).collect()),
        ("skills", role.skills.join(", ")),
        ("extensions", role.extensions.join(", ")),
        ("Code mode", yes(role.code_mode)),
        ("MCP servers", servers.join(", ")),
        ("set by overlay", overlay.keys().cloned().collect::<Vec<_>>().join(", ")),
    ];
    let facts =
        facts.into_iter().chain(role.problems.iter().map(|problem| ("problem", problem.clone())));
    text::table(&Vec::from_iter(
        facts.filter(|it| !it.1.is_empty()).map(|(name, it)| [name.into(), text::line(&it)]),
    ))
}

pub fn listings<'a>(kind: &str, listings: impl IntoIterator<Item = &'a Listing>) -> String {
    let row = |it: &Listing| {
        let status =
            it.reason.as_ref().map(|reason| format!("{}: {reason}", it.status)).unwrap_or_default();
        [it.name.clone(), it.source.to_string(), path(it), status].map(|cell| text::line(&cell))
    };
    let heading = [kind, "SOURCE", "FILE", "NOTE"].map(String::from);
    text::table(&Vec::from_iter([heading].into_iter().chain(listings.into_iter().map(row))))
}

fn source(role: &ListedRole) -> String {
    match role.dialect.as_str() {
        "brood" => role.listing.source.to_string(),
        dialect => format!("{} ({dialect})", role.listing.source),
    }
}

fn path(listing: &Listing) -> String {
    listing.path.as_ref().map(|path| path.display().to_string()).unwrap_or_default()
}
