//! The `favorites` table: each project's pinned and recently picked models.

use std::path::Path;

use brood_protocol::api::PickerSection;
use rusqlite::{Connection, params};

use super::Sql;

const RECENT_MODELS: usize = 5;

pub fn note_pick(db: &Connection, project: &Path, model: &str) -> Sql {
    let sql = "INSERT INTO favorites (project, model, picked)
               VALUES (?1, ?2, (SELECT coalesce(max(picked), 0) + 1 FROM favorites WHERE project = ?1))
               ON CONFLICT DO UPDATE SET picked = excluded.picked";
    db.prepare_cached(sql)?.execute(params![project.to_string_lossy(), model]).map(drop)
}

pub fn pin(db: &Connection, project: &Path, model: &str, pinned: bool) -> Sql {
    let sql = "INSERT INTO favorites (project, model, pinned) VALUES (?, ?, ?)
               ON CONFLICT DO UPDATE SET pinned = excluded.pinned";
    db.prepare_cached(sql)?.execute(params![project.to_string_lossy(), model, pinned]).map(drop)
}

/// The pinned models by name, and then the others that were picked last.
pub fn of(db: &Connection, project: &Path) -> Sql<Vec<(PickerSection, String)>> {
    let models = |section, sql: &str| -> Sql<Vec<_>> {
        let mut query = db.prepare_cached(sql)?;
        query.query_map([project.to_string_lossy()], |row| Ok((section, row.get(0)?)))?.collect()
    };
    let pinned = models(
        PickerSection::Pinned,
        "SELECT model FROM favorites WHERE project = ? AND pinned ORDER BY model",
    )?;
    let sql = "SELECT model FROM favorites WHERE project = ? AND NOT pinned AND picked > 0 ORDER BY picked DESC";
    Ok(pinned
        .into_iter()
        .chain(models(PickerSection::Recent, sql)?.into_iter().take(RECENT_MODELS))
        .collect())
}
