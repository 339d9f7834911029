//! The text from which a parent chooses. It never names a model.

use std::cmp::Reverse;

use brood_protocol::api::CatalogPreview;

use super::{Role, RoleCatalog};

/// The catalog takes at most one part in this many of a parent's context.
const CONTEXT_PARTS: usize = 20;
/// Fewer than English has, to be safe.
const BYTES_PER_TOKEN: usize = 3;
const ASSUMED_CONTEXT_TOKENS: u32 = 128_000;
/// However large the context, since the catalog is paid for in every request.
const MAX_CATALOG_BYTES: usize = 32 << 10;
/// However small, so that the built-in roles fit.
const MIN_CATALOG_BYTES: usize = 800;

const MAX_DESCRIPTION_BYTES: usize = 1024;
/// What descriptions are cut to before any role is left out.
const SHORT_DESCRIPTION_BYTES: usize = 200;
/// Kept for the line that says how many were left out.
const NOTICE_BYTES: usize = 64;

const MAX_MATCHES: usize = 10;
const MAX_QUERY_WORDS: usize = 32;

impl RoleCatalog {
    /// As many roles as fit a parent with a context of this many tokens. Below a read-only parent,
    /// every role is read-only.
    pub fn describe(&self, context_window: Option<u32>, read_only: bool) -> CatalogPreview {
        let tokens = context_window.unwrap_or(ASSUMED_CONTEXT_TOKENS) as usize / CONTEXT_PARTS;
        let budget = (tokens * BYTES_PER_TOKEN).clamp(MIN_CATALOG_BYTES, MAX_CATALOG_BYTES);
        let fill = |description_bytes| {
            let mut room = budget - NOTICE_BYTES;
            let lines = self.offered().iter().map(|role| line(role, read_only, description_bytes));
            let fits =
                |line: &String| room.checked_sub(line.len() + 1).map(|left| room = left).is_some();
            lines.take_while(fits).collect::<Vec<_>>()
        };
        let whole = Some(fill(MAX_DESCRIPTION_BYTES)).filter(|it| it.len() == self.offered().len());
        let mut lines = whole.unwrap_or_else(|| fill(SHORT_DESCRIPTION_BYTES));
        let omitted = self.offered().len() - lines.len();
        if omitted > 0 {
            lines.push(format!("There are {omitted} more roles. Find them with role_search."));
        }
        CatalogPreview { text: lines.join("\n"), omitted }
    }

    /// The roles whose names and descriptions have most of the words in `query`.
    pub fn search(&self, query: &str, read_only: bool) -> CatalogPreview {
        let query = query.to_lowercase();
        let words = query.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
        let words: Vec<_> = words.take(MAX_QUERY_WORDS).collect();
        let score = |role: &Role| -> usize {
            let (name, description) = (role.name.to_lowercase(), role.description.to_lowercase());
            let weight = |word| {
                2 * usize::from(name.contains(word)) + usize::from(description.contains(word))
            };
            let by_words: usize = words.iter().map(|&word| word.len() * weight(word)).sum();
            if name == query.trim() { usize::MAX } else { by_words }
        };
        let mut found: Vec<_> =
            self.offered().iter().map(|role| (score(role), role)).filter(|it| it.0 > 0).collect();
        found.sort_by_key(|&(score, _)| Reverse(score));
        let lines: Vec<_> = found
            .iter()
            .take(MAX_MATCHES)
            .map(|it| line(it.1, read_only, MAX_DESCRIPTION_BYTES))
            .collect();
        let text = if lines.is_empty() {
            "No role matches. Try other words.".into()
        } else {
            lines.join("\n")
        };
        CatalogPreview { text, omitted: found.len() - lines.len() }
    }
}

/// One line, whatever the description holds, so that no role can pose as another.
fn line(role: &Role, read_only: bool, description_bytes: usize) -> String {
    let mut line = format!(
        "- {}{}:",
        role.name,
        if read_only || role.read_only { " (read-only)" } else { "" }
    );
    let shown = &role.description[..role.description.floor_char_boundary(description_bytes)];
    for word in
        shown.split(|it: char| it.is_whitespace() || it.is_control()).filter(|it| !it.is_empty())
    {
        line.extend([" ", word]);
    }
    if shown.len() < role.description.len() {
        line.push('…');
    }
    line
}
