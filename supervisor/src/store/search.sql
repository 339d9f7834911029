-- Runs that `run_search` has yet to take in. Indexing many at once is cheaper, and holds up no result.
CREATE TABLE unindexed_runs (run_number INTEGER PRIMARY KEY) STRICT;

DROP TRIGGER owner_changed;
CREATE TRIGGER owner_changed AFTER UPDATE OF owner ON runs BEGIN
    DELETE FROM run_facts WHERE run_number = new.number;
    INSERT INTO run_facts SELECT * FROM facts_from_records WHERE number = new.number;
    INSERT INTO run_files SELECT DISTINCT number, path FROM files_from_records AS found
    WHERE number = new.number AND new.owner IS NULL
      AND NOT EXISTS (SELECT 1 FROM run_files WHERE run_number = new.number AND path = found.path);
    INSERT INTO unindexed_runs SELECT new.number
    WHERE NOT EXISTS (SELECT 1 FROM unindexed_runs WHERE run_number = new.number);
END;
