-- Format 1. docs/history.md describes it. Users query these tables, so a change needs a new format and a migration.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    started TEXT NOT NULL,
    verdict TEXT,
    digest TEXT,
    arguments TEXT NOT NULL
);
CREATE TABLE cells (id INTEGER PRIMARY KEY, name TEXT NOT NULL, axes TEXT UNIQUE);
CREATE TABLE tests (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE kernels (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE cell_runs (
    cell INTEGER NOT NULL REFERENCES cells,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    verdict TEXT NOT NULL,
    complete INTEGER NOT NULL,
    pins TEXT,
    counts TEXT NOT NULL,
    PRIMARY KEY (cell, run)
) WITHOUT ROWID;
CREATE TABLE builds (
    cell INTEGER NOT NULL REFERENCES cells,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    component TEXT NOT NULL,
    status TEXT NOT NULL,
    repository TEXT,
    commit_id TEXT,
    inputs TEXT NOT NULL,
    PRIMARY KEY (cell, run, component)
);
CREATE TABLE findings (
    cell INTEGER NOT NULL REFERENCES cells,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    finding TEXT NOT NULL,
    kind TEXT NOT NULL,
    rule TEXT NOT NULL,
    component TEXT,
    message TEXT NOT NULL,
    PRIMARY KEY (cell, run, finding)
);
CREATE TABLE measures (
    cell INTEGER NOT NULL REFERENCES cells,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (cell, run, kind, name)
) WITHOUT ROWID;
CREATE TABLE vectors (
    cell INTEGER NOT NULL REFERENCES cells,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    kind TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (cell, kind, run)
);
CREATE TABLE reasons (
    cell INTEGER NOT NULL REFERENCES cells,
    test INTEGER NOT NULL REFERENCES tests,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    reason TEXT NOT NULL,
    PRIMARY KEY (cell, test)
) WITHOUT ROWID;
CREATE TABLE periods (
    cell INTEGER NOT NULL REFERENCES cells,
    test INTEGER NOT NULL REFERENCES tests,
    first_run INTEGER NOT NULL,
    last_run INTEGER NOT NULL,
    state TEXT NOT NULL,
    results INTEGER NOT NULL,
    PRIMARY KEY (cell, test, first_run)
) WITHOUT ROWID;
CREATE VIEW test_periods AS
SELECT cells.name AS cell, tests.name AS test, state, results,
       opening.name AS first_run, opening.started AS first_started,
       closing.name AS last_run, closing.started AS last_started
FROM periods
JOIN cells ON cells.id = periods.cell
JOIN tests ON tests.id = periods.test
JOIN runs AS opening ON opening.id = first_run
JOIN runs AS closing ON closing.id = last_run;
