-- `owner` is the supervisor that holds a row, and is null once the session is closed or the run has ended.

CREATE TABLE sessions (
    id       TEXT PRIMARY KEY,
    owner    TEXT,
    last_seq INTEGER NOT NULL DEFAULT 0, -- as of its last close
    terms    TEXT NOT NULL               -- JSON
) STRICT, WITHOUT ROWID;
CREATE INDEX owned_sessions ON sessions (owner) WHERE owner IS NOT NULL;

CREATE TABLE runs (
    number     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    session_id TEXT NOT NULL,
    parent_id  TEXT,
    owner      TEXT,
    record     TEXT NOT NULL -- JSON: the API's Run
) STRICT;
CREATE INDEX runs_of_session ON runs (session_id);
CREATE INDEX runs_of_parent ON runs (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX owned_runs ON runs (owner) WHERE owner IS NOT NULL;

-- The sessions that a run was in before it was resumed.
CREATE TABLE earlier_sessions (
    session_id TEXT NOT NULL,
    run_number INTEGER NOT NULL,
    PRIMARY KEY (session_id, run_number)
) STRICT, WITHOUT ROWID;

-- Apart from `runs`, so that a change of state does not rewrite it.
CREATE TABLE charters (
    run_number INTEGER PRIMARY KEY,
    charter    TEXT NOT NULL -- JSON: the snapshot, and what else is fixed for the run's life
) STRICT;

CREATE TABLE entries (
    run_id TEXT NOT NULL,
    id     INTEGER NOT NULL,
    entry  TEXT NOT NULL, -- JSON: the API's Entry
    PRIMARY KEY (run_id, id)
) STRICT;

CREATE TABLE events (
    session_id TEXT NOT NULL,
    seq        INTEGER NOT NULL,
    event      TEXT NOT NULL, -- JSON: the API's Event
    PRIMARY KEY (session_id, seq)
) STRICT;

CREATE TABLE trust (
    root     TEXT PRIMARY KEY, -- a project's real path
    revision INTEGER NOT NULL, -- random, and never 0
    grants   TEXT NOT NULL     -- JSON
) STRICT;

CREATE TABLE grants (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    project    TEXT NOT NULL,
    session_id TEXT NOT NULL, -- empty if it holds in every session
    tool       TEXT NOT NULL,
    target     TEXT NOT NULL, -- a role, an MCP server, or empty
    UNIQUE (project, session_id, tool, target)
) STRICT;

CREATE TABLE favorites (
    project TEXT NOT NULL,
    model   TEXT NOT NULL,
    pinned  INTEGER NOT NULL DEFAULT 0,
    picked  INTEGER NOT NULL DEFAULT 0, -- rises with each pick in the project; 0 if never picked
    PRIMARY KEY (project, model)
) STRICT, WITHOUT ROWID;
