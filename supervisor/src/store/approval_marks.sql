-- Changes to a live run's `callsAwaitingApproval`, so that one answer does not rewrite the whole list.
CREATE TABLE approval_marks (
    run_id     TEXT NOT NULL,
    call_id    TEXT NOT NULL,
    is_waiting INTEGER NOT NULL,
    PRIMARY KEY (run_id, call_id)
) STRICT, WITHOUT ROWID;

-- A result has the whole list.
CREATE TRIGGER run_given_up AFTER UPDATE OF owner ON runs WHEN old.owner IS NOT NULL AND new.owner IS NULL BEGIN
    DELETE FROM approval_marks WHERE run_id = new.id;
END;
