//! Finds runs by the filters of `run/list`.

use std::path::Path;

use brood_protocol::api::{Run, RunList};
use rusqlite::Connection;
use rusqlite::types::{ToSql, Value};

use super::formats::RunRow;
use super::{Page, Sql, signed};

/// The index holds every three characters in a row.
const TRIGRAM: usize = 3;

/// Only the filters that are given are in the statement, so that each can use its index.
#[derive(Default)]
struct Conditions {
    sql: String,
    values: Vec<(&'static str, Value)>,
}

impl Conditions {
    fn add(&mut self, sql: &str, name: &'static str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.sql += &format!(" AND ({sql})");
            self.values.push((name, value.into()));
        }
    }

    fn search(&mut self, text: &str) {
        let ended = if text.chars().count() < TRIGRAM {
            "SELECT doc FROM run_trigrams WHERE term >= :text AND term < :text || char(1114111)"
        } else {
            r#"SELECT rowid FROM run_search('"' || replace(:text, '"', '""') || '"')"#
        };
        let scan = "SELECT number FROM texts_from_records WHERE instr(lower(text), :text)";
        let sql = format!(
            "run_number IN ({ended} UNION ALL {scan} AND owner IS NOT NULL
                                    UNION ALL {scan} AND number IN unindexed_runs)"
        );
        self.add(&sql, ":text", Some(text.to_lowercase()));
    }

    fn file(&mut self, path: &Path) {
        // `0` is the character after `/`.
        let fits =
            "path >= :path AND path < :path || '0' AND (path = :path OR path > :path || '/')";
        let sql = format!(
            "run_number IN (SELECT run_number FROM run_files WHERE {fits} UNION ALL
                            SELECT number FROM files_from_records WHERE owner IS NOT NULL AND {fits})"
        );
        self.add(&sql, ":path", Some(path.to_string_lossy().trim_end_matches('/').to_owned()));
    }
}

/// Newest first. The filter's `cwd` must be a project's root.
pub fn list(db: &Connection, filter: &RunList, limit: usize) -> Sql<Page<Run>> {
    let mut only = Conditions::default();
    only.add("run_number < :cursor", ":cursor", filter.cursor.map(signed));
    only.add(
        "parent_id = :parent",
        ":parent",
        filter.parent_run_id.as_ref().map(|it| it.to_string()),
    );
    let in_session = match filter.parent_run_id {
        Some(_) => "session_id = :session",
        None => {
            "run_number IN (SELECT number FROM runs WHERE session_id = :session UNION ALL
                            SELECT run_number FROM earlier_sessions WHERE session_id = :session)"
        }
    };
    only.add(in_session, ":session", filter.session_id.as_ref().map(|it| it.to_string()));
    only.add("is_top = :top", ":top", filter.top_level.then_some(true));
    let project = filter.cwd.as_ref().map(|it| it.to_string_lossy().into_owned());
    only.add("project = :project", ":project", project);
    only.add("role = :role", ":role", filter.role.clone());
    let status = filter.status.map(|it| serde_json::json!(it).to_string());
    only.add("status = :status ->> '$'", ":status", status);
    // No run before the first that fits needs to be looked at.
    let since = "ended_at >= :since AND run_number >=
        (SELECT min(+run_number) FROM run_facts INDEXED BY facts_by_end WHERE ended_at >= :since)";
    only.add(since, ":since", filter.since.map(signed));
    if let Some(path) = &filter.file {
        only.file(path);
    }
    if let Some(text) = filter.search.as_deref().map(str::trim).filter(|it| !it.is_empty()) {
        only.search(&text.replace('\0', " "));
    }
    let sql = format!(
        "SELECT number, record FROM run_facts JOIN runs ON number = run_number
         WHERE true {} ORDER BY run_number DESC",
        only.sql
    );
    let values: Vec<_> = only.values.iter().map(|(name, it)| (*name, it as &dyn ToSql)).collect();
    Page::of::<RunRow>(db.prepare_cached(&sql)?.query(&values[..])?, limit)
}
