-- What the filters of `run/list` and the totals of `usage/get` read, so that neither parses a record.

-- Written whenever a run gets or loses its owner.
CREATE TABLE run_facts (
    run_number INTEGER PRIMARY KEY,
    project    TEXT NOT NULL,
    role       TEXT NOT NULL COLLATE NOCASE,
    status     TEXT NOT NULL,
    is_top     INTEGER NOT NULL,
    ended_at   INTEGER NOT NULL -- the largest integer while it is live
) STRICT;
CREATE INDEX facts_of_project ON run_facts (project, is_top);
CREATE INDEX facts_of_role ON run_facts (role);
CREATE INDEX facts_of_status ON run_facts (status);
CREATE INDEX facts_by_end ON run_facts (ended_at);

-- These two are written when a run ends. Live runs are few, and are read from the views below.
CREATE TABLE run_files (
    run_number INTEGER NOT NULL,
    path       TEXT NOT NULL, -- absolute, in its project
    PRIMARY KEY (run_number, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX runs_of_file ON run_files (path);

CREATE VIRTUAL TABLE run_search USING fts5 (text, content = '', contentless_delete = 1, tokenize = 'trigram');
CREATE VIRTUAL TABLE run_trigrams USING fts5vocab (run_search, instance);

-- A run's requests to one model within one quarter of an hour, which no time zone's midnight divides.
CREATE TABLE spend (
    run_number         INTEGER NOT NULL,
    began_at           INTEGER NOT NULL, -- the start of that quarter, or a resume within it
    model              TEXT NOT NULL,
    role               TEXT NOT NULL,
    project            TEXT NOT NULL,
    last_at            INTEGER NOT NULL,
    input_tokens       REAL NOT NULL, -- not integers, since a provider's counts could overflow a sum
    output_tokens      REAL NOT NULL,
    cache_read_tokens  REAL NOT NULL,
    cache_write_tokens REAL NOT NULL,
    cost               REAL,
    unpriced_requests  REAL NOT NULL,
    PRIMARY KEY (run_number, began_at, model)
) STRICT, WITHOUT ROWID;

-- A record without `project` had it as its workspace, unless that was a worktree.
CREATE VIEW facts_from_records AS
SELECT number,
       coalesce(
           record ->> 'project',
           (SELECT charter ->> '$.snapshot.confinement.workspace' AS root FROM charters
            WHERE run_number = number AND json_valid(charter) AND instr(record ->> 'cwd' || '/', root || '/') = 1),
           record ->> 'cwd',
           ''),
       coalesce(record ->> 'role', ''),
       coalesce(iif(owner IS NULL, record ->> 'status', NULL), 'running'),
       parent_id IS NULL,
       coalesce(iif(owner IS NULL, record ->> 'endedAt', NULL), 9223372036854775807)
FROM runs WHERE json_valid(record);

CREATE VIEW files_from_records AS
SELECT number, owner, rtrim(project, '/') || '/' || file.value AS path
FROM runs JOIN run_facts ON run_number = number, json_each(iif(json_valid(record), record, '{}'), '$.changedFiles') AS file;

-- The two spaces at the end begin a trigram with each of the last characters.
CREATE VIEW texts_from_records AS
SELECT number, owner, substr(concat_ws(char(10), record ->> 'description', record ->> 'text', (
    SELECT group_concat(part.value ->> 'text', char(10))
    FROM entries, json_each(iif(json_valid(entry), entry, '{}'), CASE
        WHEN NOT json_valid(entry) THEN '$.none'
        WHEN entry ->> 'type' = 'assistant' THEN '$.blocks'
        WHEN entry ->> 'type' = 'user' AND entry ->> 'fromBrood' IS NULL THEN '$.content'
        ELSE '$.none' END) AS part
    WHERE run_id = runs.id AND coalesce(part.value ->> 'type', 'text') = 'text'
)), 1, 1000000) || '  ' AS text
FROM runs WHERE json_valid(record);

INSERT INTO run_facts SELECT * FROM facts_from_records;
INSERT OR IGNORE INTO run_files SELECT number, path FROM files_from_records WHERE owner IS NULL;
INSERT INTO run_search (rowid, text) SELECT number, text FROM texts_from_records WHERE owner IS NULL;

INSERT INTO spend
SELECT number, at / 900000 * 900000, model, role, project, max(at),
       total(usage ->> 'inputTokens'), total(usage ->> 'outputTokens'),
       total(usage ->> 'cacheReadTokens'), total(usage ->> 'cacheWriteTokens'),
       sum(usage ->> 'cost'), total(iif(usage ->> 'cost' IS NULL, usage ->> 'requests', 0))
FROM (SELECT event ->> 'runId' AS run_id, event ->> 'at' AS at, event ->> 'model' AS model, event -> 'usage' AS usage
      FROM events WHERE instr(event, '"type":"usage"') AND json_valid(event) AND event ->> 'type' = 'usage')
JOIN runs ON id = run_id JOIN run_facts ON run_number = number
WHERE usage ->> 'requests' > 0 AND at IS NOT NULL AND model IS NOT NULL
GROUP BY 1, 2, 3;

CREATE TRIGGER run_added AFTER INSERT ON runs BEGIN
    INSERT INTO run_facts SELECT * FROM facts_from_records WHERE number = new.number;
END;

CREATE TRIGGER owner_changed AFTER UPDATE OF owner ON runs BEGIN
    DELETE FROM run_facts WHERE run_number = new.number;
    INSERT INTO run_facts SELECT * FROM facts_from_records WHERE number = new.number;
    INSERT INTO run_files SELECT DISTINCT number, path FROM files_from_records AS found
    WHERE number = new.number AND new.owner IS NULL
      AND NOT EXISTS (SELECT 1 FROM run_files WHERE run_number = new.number AND path = found.path);
    DELETE FROM run_search WHERE rowid = new.number;
    INSERT INTO run_search (rowid, text) SELECT number, text FROM texts_from_records
    WHERE number = new.number AND new.owner IS NULL;
END;

CREATE TRIGGER run_removed AFTER DELETE ON runs BEGIN
    DELETE FROM run_facts WHERE run_number = old.number;
    DELETE FROM run_files WHERE run_number = old.number;
    DELETE FROM run_search WHERE rowid = old.number;
    DELETE FROM spend WHERE run_number = old.number;
END;

-- A session's grants end with it.
CREATE TRIGGER session_closed AFTER UPDATE OF owner ON sessions WHEN new.owner IS NULL BEGIN
    DELETE FROM grants WHERE session_id = new.id;
END;
DELETE FROM grants WHERE session_id <> '' AND session_id NOT IN (SELECT id FROM sessions WHERE owner IS NOT NULL);
