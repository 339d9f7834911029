//! The `grants` table: standing approvals.

use std::path::Path;

use brood_protocol::api::{Grant, SessionId};
use rusqlite::{Connection, params};

use super::{Sql, signed};

pub fn insert(
    db: &Connection,
    project: &Path,
    session: Option<&SessionId>,
    tool: &str,
    target: Option<&str>,
) -> Sql {
    let sql =
        "INSERT OR IGNORE INTO grants (project, session_id, tool, target) VALUES (?, ?, ?, ?)";
    let session = session.map_or("", SessionId::as_str);
    db.prepare_cached(sql)?
        .execute(params![project.to_string_lossy(), session, tool, target.unwrap_or("")])
        .map(drop)
}

pub fn covers(
    db: &Connection,
    project: &Path,
    session: &SessionId,
    tool: &str,
    target: Option<&str>,
) -> Sql<bool> {
    let sql = "SELECT 1 FROM grants WHERE project = ? AND session_id IN ('', ?) AND tool = ? AND target = ?";
    db.prepare_cached(sql)?.exists(params![
        project.to_string_lossy(),
        session.as_str(),
        tool,
        target.unwrap_or("")
    ])
}

/// Whether any covers this tool, whatever its target.
pub fn has_any(db: &Connection, project: &Path, session: &SessionId, tool: &str) -> Sql<bool> {
    let sql = "SELECT 1 FROM grants WHERE project = ? AND session_id IN ('', ?) AND tool = ?";
    db.prepare_cached(sql)?.exists(params![project.to_string_lossy(), session.as_str(), tool])
}

/// Those of projects and of open sessions.
pub fn list(db: &Connection) -> Sql<Vec<Grant>> {
    let sql = "SELECT id, project, nullif(session_id, ''), tool, nullif(target, '') FROM grants
               WHERE session_id = '' OR session_id IN (SELECT id FROM sessions WHERE owner IS NOT NULL) ORDER BY id";
    let grant = |row: &rusqlite::Row<'_>| {
        Ok(Grant {
            grant_id: row.get::<_, i64>(0)?.cast_unsigned(),
            project: row.get::<_, String>(1)?.into(),
            session_id: row.get::<_, Option<String>>(2)?.map(SessionId::from),
            tool: row.get(3)?,
            target: row.get(4)?,
        })
    };
    db.prepare_cached(sql)?.query_map([], grant)?.collect()
}

/// Gives false if there was none.
pub fn revoke(db: &Connection, id: u64) -> Sql<bool> {
    Ok(db.prepare_cached("DELETE FROM grants WHERE id = ?")?.execute([signed(id)])? > 0)
}
