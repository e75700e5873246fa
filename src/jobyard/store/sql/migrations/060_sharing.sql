CREATE TABLE usage (  -- sums over attempts, or reservations, that began and ended in the same quarters of an hour
    last_quarter INTEGER NOT NULL,
    job_id INTEGER NOT NULL,  -- 0 for reservations. The job may be forgotten
    host TEXT NOT NULL,
    heading TEXT NOT NULL,  -- a cause, 'served' or 'reserved'
    first_quarter INTEGER NOT NULL,
    user TEXT NOT NULL,
    project TEXT NOT NULL,
    started REAL NOT NULL,  -- the earliest
    ended REAL NOT NULL,  -- the latest
    count INTEGER NOT NULL,
    wall REAL NOT NULL,
    cpu REAL NOT NULL,
    allocated_cpu REAL NOT NULL,
    memory REAL NOT NULL,
    allocated_memory REAL NOT NULL,
    gpu REAL NOT NULL,
    PRIMARY KEY (last_quarter, job_id, host, heading, first_quarter, user, project)
) WITHOUT ROWID;
