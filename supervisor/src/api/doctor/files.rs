//! What brood found of the user's set-up: what it uses, and what it does not and why.

use std::collections::BTreeMap;
use std::path::Path;

use brood_protocol::api::{Availability, Check, Listing, Skipped};
use serde_json::Value;

use super::Area;
use crate::base::files::Scan;
use crate::base::places::{Places, Project};
use crate::library::LibraryView;
use crate::policy::instructions::{Applies, Reader};
use crate::policy::{confinement, rules};
use crate::resources::other_tools::Holds;
use crate::resources::{Folders, Found};

const INSTRUCTIONS: Area = Area("instructions");
const DENY_RULES: Area = Area("deny rules");
const MCP: Area = Area("mcp");
const SKILLS: Area = Area("skills");
const ROLES: Area = Area("roles");
const UNUSED: Area = Area("not used");

const MAX_NAMES: usize = 8;

pub fn check(places: &Places, project: &Project, view: &LibraryView) -> Vec<Check> {
    let mut checks = instructions(places, project, view);
    checks.extend(deny_rules(view));
    checks.extend(entries(MCP, &view.servers, |file| file));
    for Found { listing, item, .. } in &view.servers {
        let shortfall = item.as_ref().and_then(|it| it.shortfall());
        let fix = "if that is a restriction, say it with `excludeTools`, `[approvals]` or `[sandbox.mcp]`";
        checks.extend(shortfall.map(|it| MCP.warning(&listing.name, it, fix)));
    }
    for entry in &view.server_overrides {
        let does = if entry.restricts() { "restricts" } else { "can only restrict, so it leaves" };
        let detail = format!("it {does} the server `{}`", entry.name);
        checks.push(MCP.ok(&entry.path.display().to_string(), detail));
    }
    checks.extend(entries(SKILLS, &view.skills, |file| file.ancestors().nth(2).unwrap_or(file)));
    // What is wrong with a role has its own check.
    let is_unchecked = |it: &&Found<_>| {
        !matches!(it.listing.status, Availability::Invalid | Availability::Blocked)
    };
    let roles: Vec<_> = view.roles.entries().iter().filter(is_unchecked).cloned().collect();
    checks.extend(entries(ROLES, &roles, |file| {
        let is_in_folder = file.extension().is_some_and(|it| it == "md" || it == "toml")
            && !file.ends_with("config.toml");
        file.parent().filter(|_| is_in_folder).unwrap_or(file)
    }));
    let is_told = |file: &&Skipped| {
        view.unread_mcp_files().chain(&view.denials.not_understood).any(|it| it == *file)
    };
    checks.extend(view.skipped.iter().filter(|it| !is_told(it)).map(passed_over));
    checks.extend(unused(&Folders::global(places)));
    checks.extend(unused(&Folders::project(&project.root, places)));
    for folder in project.cwd.ancestors().take_while(|it| *it != project.root) {
        checks.extend(unused(&Folders::below(&project.root, folder, places)));
    }
    checks
}

fn instructions(places: &Places, project: &Project, view: &LibraryView) -> Vec<Check> {
    // The check of the sandbox tells why no run can work here.
    let Ok(mut confinement) =
        confinement::for_writer(places, &view.config.sandbox, project, "doctor")
    else {
        return Vec::new();
    };
    let anchor = |rule| rules::anchored(rule, &project.root, places.home.as_deref());
    confinement.unsearched =
        rules::unsearched(&Vec::from_iter(view.denials.tool_rules.iter().map(anchor)));
    let mut reader = Reader::new(&confinement, places, view);
    reader.read_start(&project.root);
    let (mut checks, mut sent) = (Vec::new(), String::new());
    for file in reader.files {
        let (name, before) = (file.path.display().to_string(), sent.len());
        checks.push(match (&file.text, &file.applies) {
            (Err(why), _) => INSTRUCTIONS.warning(&name, "it is not sent", why),
            (Ok(_), Applies::OnRequest) => {
                INSTRUCTIONS.ok(&name, "not sent: it names no paths, and does not always apply")
            }
            (Ok(_), Applies::Never) => {
                INSTRUCTIONS.ok(&name, "not sent: that tool's settings exclude it")
            }
            (Ok(_), Applies::To(paths)) => {
                INSTRUCTIONS.ok(&name, format!("sent when a run touches {}", paths.join(", ")))
            }
            (Ok(text), Applies::Always) => {
                file.write(&mut sent, &[]);
                match sent.len() > before {
                    true => {
                        INSTRUCTIONS.ok(&name, format!("sent to each run: {} bytes", text.len()))
                    }
                    false => INSTRUCTIONS
                        .ok(&name, "not sent: it is empty, or an earlier file has its text"),
                }
            }
        });
    }
    checks
}

fn deny_rules(view: &LibraryView) -> Vec<Check> {
    let (denials, name) = (&view.denials, |path: &Path| path.display().to_string());
    let mut checks = Vec::from_iter(
        denials.files.iter().map(|it| DENY_RULES.ok(&name(it), "they bind every run")),
    );
    checks.extend(denials.not_understood.iter().map(|Skipped { path, reason }| {
        let fix = "correct it, or restrict runs with `[approvals]` or a role's `disallowed_tools`";
        DENY_RULES.warning(&name(path), format!("not in force: {reason}"), fix)
    }));
    checks.extend(denials.passed_over.iter().map(passed_over));
    checks
}

fn passed_over(Skipped { path, reason }: &Skipped) -> Check {
    UNUSED.ok(&path.display().to_string(), reason)
}

/// One check for each `place` that gives something, and one for each entry that is not used.
fn entries<T>(area: Area, found: &[Found<T>], place: fn(&Path) -> &Path) -> Vec<Check> {
    let (mut used, mut others) = (BTreeMap::<_, Vec<&str>>::new(), Vec::new());
    for Listing { name, path, status, reason, .. } in found.iter().map(|it| &it.listing) {
        let Some(path) = path else { continue };
        let (reason, file) = (reason.as_deref().unwrap_or_default(), path.display());
        match status {
            Availability::Usable => used.entry(place(path)).or_default().push(name),
            Availability::Disabled | Availability::Shadowed => {
                others.push(area.ok(name, format!("not used from {file}: {reason}")))
            }
            Availability::Blocked => {
                others.push(area.warning(name, format!("it is blocked, in {file}"), reason))
            }
            Availability::Invalid => {
                others.push(area.warning(name, reason, format!("correct it in {file}")))
            }
        }
    }
    let used = used.into_iter().map(|(place, names)| {
        let detail = match names.split_at_checked(MAX_NAMES) {
            Some((first, rest @ [_, ..])) => {
                format!("{} and {} more", first.join(", "), rest.len())
            }
            _ => names.join(", "),
        };
        area.ok(&place.display().to_string(), format!("gives {detail}"))
    });
    used.chain(others).collect()
}

/// What other tools have here that brood never acts on. Only `doctor` looks for it.
fn unused(folders: &Folders) -> Vec<Check> {
    let (mut scan, mut checks) = (Scan::default(), Vec::new());
    let is_set = |value: Value| {
        value != Value::Array(Vec::new()) && value != Value::Object(Default::default())
    };
    for file in folders.others(|it| matches!(it, Holds::Unused(..))) {
        let Holds::Unused(key, why) = file.row.holds else { continue };
        let (name, tool) = (file.path.display().to_string(), file.row.tool.name);
        if key.is_empty() && file.path.exists() {
            checks.push(UNUSED.warning(&name, format!("it applies only in {tool}"), why));
        } else if !key.is_empty() && file.setting(&mut scan, key).is_some_and(is_set) {
            checks.push(UNUSED.warning(
                &name,
                format!("`{}` applies only in {tool}", key.replace('/', ".")),
                why,
            ));
        }
    }
    checks
}
