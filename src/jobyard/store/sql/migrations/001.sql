-- A column named for a struct of `jobyard.model` holds that struct, encoded by `model/codec.py`.
-- Other columns are there to be searched.

CREATE TABLE yard (
    id TEXT NOT NULL,  -- random, so that a worker can tell this home from a new one at the same path
    counters BLOB
);
INSERT INTO yard (id) VALUES (lower(hex(randomblob(8))));

-- What was submitted ---------------------------------------------------------------------------

CREATE TABLE contexts (  -- shared by the jobs submitted from one shell
    digest BLOB PRIMARY KEY,
    context BLOB NOT NULL
);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    name BLOB NOT NULL,
    user TEXT NOT NULL,
    service TEXT NOT NULL,  -- the name of the one that it is
    context_digest BLOB NOT NULL,
    ended_at REAL,
    job BLOB NOT NULL
);
CREATE INDEX jobs_by_context ON jobs (context_digest);
CREATE INDEX jobs_by_ending ON jobs (ended_at);
CREATE INDEX jobs_by_user ON jobs (user);

CREATE TABLE specs (
    step_id INTEGER PRIMARY KEY,
    job_id INTEGER NOT NULL,
    ordinal INTEGER NOT NULL,  -- within the job
    name BLOB NOT NULL,
    upload TEXT NOT NULL,
    spec BLOB NOT NULL
);
CREATE INDEX specs_by_job ON specs (job_id, name);

CREATE TABLE links (
    job_id INTEGER NOT NULL,  -- of the step that waits
    upstream_job_id INTEGER NOT NULL,
    link BLOB NOT NULL
);
CREATE INDEX links_by_job ON links (job_id, upstream_job_id);
CREATE INDEX links_by_upstream ON links (upstream_job_id, job_id);

CREATE TABLE uploads (  -- those whose job has not been submitted yet
    id TEXT PRIMARY KEY
) WITHOUT ROWID;

CREATE TABLE pages (
    upload TEXT NOT NULL,
    ordinal INTEGER NOT NULL,  -- of the step
    first INTEGER NOT NULL,
    rows BLOB NOT NULL,
    UNIQUE (upload, ordinal, first)
);

CREATE TABLE receipts (  -- commands carried out
    id TEXT PRIMARY KEY,
    answer INTEGER NOT NULL,
    received_at REAL NOT NULL
) WITHOUT ROWID;

-- How things stand -----------------------------------------------------------------------------

CREATE TABLE steps (
    id INTEGER PRIMARY KEY,
    step BLOB NOT NULL
);

CREATE TABLE spans (  -- the tasks from `first` up to `stop` stand alike; a step's spans never overlap
    step_id INTEGER NOT NULL,
    first INTEGER NOT NULL,
    stop INTEGER NOT NULL CHECK (stop > first),
    state TEXT NOT NULL,
    unfinished INTEGER NOT NULL,
    standing BLOB NOT NULL,
    PRIMARY KEY (step_id, first)
) WITHOUT ROWID;
CREATE INDEX unfinished_spans ON spans (step_id, first) WHERE unfinished;

CREATE TABLE hosts (
    name TEXT PRIMARY KEY,
    host BLOB NOT NULL
);

CREATE TABLE workers (
    id TEXT PRIMARY KEY,
    worker BLOB NOT NULL
);

CREATE TABLE allocations (
    id INTEGER PRIMARY KEY,
    step_id INTEGER NOT NULL,
    allocation BLOB NOT NULL
);
CREATE INDEX allocations_by_step ON allocations (step_id);

CREATE TABLE arrangements (  -- pools, requisitions, queues, reservations, services and credentials
    kind TEXT NOT NULL,  -- the name of its struct
    name TEXT NOT NULL,
    arrangement BLOB NOT NULL,
    UNIQUE (kind, name)
);

CREATE TABLE copies (
    batch INTEGER PRIMARY KEY,
    copy BLOB NOT NULL
);

CREATE TABLE precedents (  -- the latest success of each recipe
    identity BLOB NOT NULL UNIQUE,
    first_output BLOB,  -- by which to find it for a recipe that has changed, and say how
    step_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    number INTEGER NOT NULL,
    aspects BLOB NOT NULL,
    files BLOB NOT NULL
);
CREATE INDEX precedents_by_output ON precedents (first_output) WHERE first_output IS NOT NULL;
CREATE INDEX precedents_by_task ON precedents (step_id, position);

CREATE TABLE temps (  -- what each temp of a cached task held, for after it is deleted
    path BLOB PRIMARY KEY,
    sha256 BLOB NOT NULL,
    step_id INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX temps_by_step ON temps (step_id);

CREATE TABLE trash (  -- steps of forgotten jobs, whose bulk is erased a slice at a time
    step_id INTEGER PRIMARY KEY,
    job_id INTEGER NOT NULL,
    upload TEXT NOT NULL
);

-- What happened --------------------------------------------------------------------------------

CREATE TABLE machines (
    worker_id TEXT PRIMARY KEY,
    machine BLOB NOT NULL
);

CREATE TABLE reports (  -- what attempts that were reported together have in common
    id INTEGER PRIMARY KEY,
    step_id INTEGER NOT NULL,
    host TEXT NOT NULL,
    successes INTEGER NOT NULL,
    peak_memory INTEGER NOT NULL,
    longest REAL NOT NULL,
    circumstances BLOB NOT NULL
);
CREATE INDEX reports_by_step ON reports (step_id);

CREATE TABLE attempts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- in the order in which they ended; never reused, as followers count by it
    job_id INTEGER NOT NULL,
    step_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    number INTEGER NOT NULL,
    report_id INTEGER NOT NULL,
    host TEXT NOT NULL,
    cause TEXT NOT NULL,
    blame TEXT NOT NULL,
    outcome TEXT NOT NULL,  -- the state it gave its task, 'spare' for a replica that lost, or 'reopened' after a `retry`
    is_leg INTEGER NOT NULL,  -- later attempts go on from its checkpoint, so its output is part of theirs
    status INTEGER NOT NULL,  -- the exit code, or minus the signal
    gist TEXT NOT NULL,
    record BLOB NOT NULL
);
CREATE UNIQUE INDEX attempts_by_task ON attempts (step_id, position, number);
CREATE INDEX attempts_by_job ON attempts (job_id);
CREATE INDEX failures ON attempts (step_id, cause, status, gist, host, position, outcome) WHERE outcome = 'failed';

CREATE TABLE chunks (
    step_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    number INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    stream TEXT NOT NULL,
    size INTEGER NOT NULL,
    pack_offset INTEGER,
    data BLOB,
    CHECK ((pack_offset IS NULL) != (data IS NULL)),
    UNIQUE (step_id, position, number, serial)
);
