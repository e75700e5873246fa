-- Summaries, which cost as much to read for a million attempts as for a thousand --------------
-- `tallies.py` adds to them a report at a time, since a trigger would run for every attempt.
-- Triggers do what is rare.

CREATE TABLE host_totals (
    step_id INTEGER NOT NULL,
    host TEXT NOT NULL,
    successes INTEGER NOT NULL,
    peak_memory INTEGER NOT NULL,
    longest REAL NOT NULL,
    PRIMARY KEY (step_id, host)
) WITHOUT ROWID;

CREATE TRIGGER report_added AFTER INSERT ON reports BEGIN
    INSERT INTO host_totals VALUES (new.step_id, new.host, new.successes, new.peak_memory, new.longest)
    ON CONFLICT DO UPDATE SET successes = successes + new.successes,
        peak_memory = max(peak_memory, new.peak_memory), longest = max(longest, new.longest);
END;

CREATE TRIGGER success_discounted AFTER UPDATE OF successes ON reports BEGIN
    UPDATE host_totals SET successes = successes + new.successes - old.successes
    WHERE step_id = old.step_id AND host = old.host;
END;

CREATE TABLE failure_totals (  -- of the attempts that failed their tasks
    step_id INTEGER NOT NULL,
    cause TEXT NOT NULL,
    status INTEGER NOT NULL,
    gist TEXT NOT NULL,
    host TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (step_id, cause, status, gist, host)
) WITHOUT ROWID;

CREATE TRIGGER failure_reopened AFTER UPDATE OF outcome ON attempts WHEN old.outcome = 'failed' BEGIN
    UPDATE failure_totals SET count = count - 1
    WHERE (step_id, cause, status, gist, host) = (old.step_id, old.cause, old.status, old.gist, old.host);
END;

CREATE TABLE cache_totals (  -- of the successes of steps with `--cache`
    step_id INTEGER NOT NULL,
    cause TEXT NOT NULL,
    gist TEXT NOT NULL,
    count INTEGER NOT NULL,
    first INTEGER,  -- a position
    PRIMARY KEY (step_id, cause, gist)
) WITHOUT ROWID;

CREATE TRIGGER attempt_dropped AFTER DELETE ON attempts BEGIN
    UPDATE failure_totals SET count = count - 1
    WHERE old.outcome = 'failed'
        AND (step_id, cause, status, gist, host) = (old.step_id, old.cause, old.status, old.gist, old.host);
    UPDATE cache_totals SET count = count - 1, first = iif(first != old.position, first, (
        SELECT min(position) FROM attempts AS a WHERE a.step_id = old.step_id AND position > old.position
            AND outcome = 'succeeded' AND a.cause = old.cause AND a.gist = old.gist))
    WHERE old.outcome = 'succeeded' AND (step_id, cause, gist) = (old.step_id, old.cause, old.gist);
END;

CREATE INDEX unsuccessful_spans ON spans (step_id, state, first) WHERE NOT unfinished AND state != 'succeeded';

CREATE TABLE bins (  -- of run times and memory peaks
    step_id INTEGER NOT NULL,
    measure TEXT NOT NULL,
    bin INTEGER NOT NULL,
    succeeded INTEGER NOT NULL,
    others INTEGER NOT NULL,
    PRIMARY KEY (step_id, measure, bin)
) WITHOUT ROWID;

CREATE TABLE timelines (
    job_id INTEGER PRIMARY KEY,
    user TEXT NOT NULL,
    scale INTEGER NOT NULL,  -- a tick lasts 2^scale seconds; it grows with the job, so that ticks stay few
    first REAL NOT NULL,
    last REAL NOT NULL,
    resumed REAL NOT NULL,  -- after the last pause in which nothing ran
    decided INTEGER NOT NULL,  -- tasks, since then
    attempts INTEGER NOT NULL,
    seconds REAL NOT NULL
);

CREATE TABLE lanes (
    job_id INTEGER NOT NULL,
    host TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    PRIMARY KEY (job_id, host)
) WITHOUT ROWID;

CREATE TABLE ticks (
    job_id INTEGER NOT NULL,
    host TEXT NOT NULL,  -- empty for all together
    tick INTEGER NOT NULL,  -- counted from the epoch
    cause TEXT NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER NOT NULL,
    decided INTEGER NOT NULL,  -- of those that ended: the ones that ended their tasks
    PRIMARY KEY (job_id, host, tick, cause)
) WITHOUT ROWID;

CREATE TABLE cause_totals (  -- they outlast their jobs, as a metric's counter must not fall
    user TEXT NOT NULL,
    cause TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    seconds REAL NOT NULL,
    cpu_seconds REAL NOT NULL,
    PRIMARY KEY (user, cause)
) WITHOUT ROWID;

CREATE TABLE events (  -- of whole jobs; their attempts are events too
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    job BLOB NOT NULL,
    at REAL NOT NULL DEFAULT ((julianday('now') - julianday('1970-01-01')) * 86400),
    last_attempt INTEGER NOT NULL
);
CREATE INDEX events_by_job ON events (job_id);

CREATE TRIGGER job_submitted AFTER INSERT ON jobs BEGIN
    INSERT INTO events (job_id, kind, job, last_attempt)
    SELECT new.id, 'submitted', new.job, coalesce(max(id), 0) FROM attempts;
END;

CREATE TRIGGER job_ended_or_reopened AFTER UPDATE OF ended_at ON jobs WHEN new.ended_at IS NOT old.ended_at BEGIN
    INSERT INTO events (job_id, kind, job, last_attempt)
    SELECT new.id, iif(new.ended_at IS NULL, 'reopened', 'ended'), new.job, coalesce(max(id), 0) FROM attempts;
END;

CREATE TRIGGER job_dropped AFTER DELETE ON jobs BEGIN
    DELETE FROM timelines WHERE job_id = old.id;
    DELETE FROM lanes WHERE job_id = old.id;
    DELETE FROM ticks WHERE job_id = old.id;
    DELETE FROM events WHERE job_id = old.id;
END;

CREATE TRIGGER step_dropped AFTER DELETE ON specs BEGIN
    DELETE FROM host_totals WHERE step_id = old.step_id;
    DELETE FROM failure_totals WHERE step_id = old.step_id;
    DELETE FROM cache_totals WHERE step_id = old.step_id;
    DELETE FROM bins WHERE step_id = old.step_id;
END;
