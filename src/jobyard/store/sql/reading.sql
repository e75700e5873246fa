-- name: yard
SELECT id, counters FROM yard;

-- name: unfinished_jobs
SELECT DISTINCT job_id FROM specs WHERE step_id IN (SELECT step_id FROM spans INDEXED BY unfinished_spans WHERE unfinished)
ORDER BY job_id;

-- name: unfinished_spans
SELECT first, stop, standing FROM spans INDEXED BY unfinished_spans WHERE step_id = ? AND unfinished ORDER BY first;

-- name: first_unfinished
SELECT min(first) FROM spans INDEXED BY unfinished_spans WHERE step_id = ? AND unfinished;

-- name: spans
-- Those that overlap the tasks from :start up to :stop, cut to fit.
SELECT max(first, :start), min(stop, :stop), standing FROM spans
WHERE step_id = :step AND first < :stop AND stop > :start AND (:states IS NULL OR instr(:states, state))
    AND first >= (SELECT coalesce(max(first), 0) FROM spans WHERE step_id = :step AND first <= :start)
ORDER BY first;

-- name: hosts
SELECT host FROM hosts ORDER BY name;

-- name: workers
SELECT worker FROM workers ORDER BY rowid;

-- name: allocations
SELECT allocation FROM allocations ORDER BY id;

-- name: allocation_count
SELECT count(*) FROM allocations WHERE step_id = ?;

-- name: open_uploads
SELECT id FROM uploads;

-- name: credentials
SELECT digest, name FROM credentials;

-- name: receipt
SELECT answer FROM receipts WHERE id = ?;

-- name: job
SELECT job, name FROM jobs WHERE id = ?;

-- name: newest_job
SELECT max(id) FROM jobs;

-- name: open_jobs
SELECT id FROM jobs WHERE ended_at IS NULL AND id < ? ORDER BY id DESC LIMIT ?;

-- name: ended_jobs
SELECT id FROM jobs WHERE +ended_at IS NOT NULL AND id < ? ORDER BY id DESC LIMIT ?;

-- name: jobs_ended_before
SELECT id FROM jobs WHERE ended_at < ?;

-- name: context
SELECT context FROM jobs JOIN contexts ON digest = context_digest WHERE id = ?;

-- name: step
SELECT step FROM steps WHERE id = ?;

-- name: spec
SELECT job_id, upload, ordinal, spec FROM specs WHERE step_id = ?;

-- name: page
SELECT first, rows FROM pages WHERE upload = ? AND ordinal = ? AND first <= ? ORDER BY first DESC LIMIT 1;

-- name: pages_containing
SELECT first, rows FROM pages WHERE upload = ? AND ordinal = ? AND instr(rows, ?) ORDER BY first;

-- name: machine
SELECT machine FROM machines WHERE worker_id = ?;

-- name: circumstances
SELECT circumstances FROM reports WHERE id = ?;

-- name: attempts
SELECT position, number, host, cause, blame, report_id, record,
    (SELECT total(size) FROM chunks AS c
     WHERE (c.step_id, c.position, c.number) = (a.step_id, a.position, a.number) AND stream = 'stdout'),
    (SELECT total(size) FROM chunks AS c
     WHERE (c.step_id, c.position, c.number) = (a.step_id, a.position, a.number) AND stream = 'stderr')
FROM attempts AS a
WHERE step_id = :step AND (position, number) > (:position, :number) AND position < :stop
ORDER BY position, number LIMIT :rows;

-- name: failures
SELECT cause, status, gist, host, count(*), min(position) FROM attempts INDEXED BY failures
WHERE step_id = :step AND outcome = 'failed' AND position >= :start AND position < :stop
GROUP BY cause, status, gist, host;

-- name: host_totals
SELECT host, sum(successes), max(peak_memory), max(longest) FROM reports WHERE step_id = ? GROUP BY host;

-- name: chunks_in_order
-- Of attempt :only; or of all that `retry` has not reopened, if :live; or else of each task's latest.
SELECT position, number, serial, step_id, position, number, stream, size, pack_offset, data FROM chunks AS c
WHERE step_id = :step AND (position, number, serial) > (:position, :number, :serial) AND position < :stop
    AND instr(:streams, stream)
    AND CASE
        WHEN :only IS NOT NULL THEN number = :only
        WHEN :live THEN NOT EXISTS (
            SELECT 1 FROM attempts AS a
            WHERE (a.step_id, a.position, a.number) = (c.step_id, c.position, c.number) AND outcome = 'reopened')
        ELSE NOT EXISTS (
            SELECT 1 FROM attempts AS a WHERE a.step_id = c.step_id AND a.position = c.position AND a.number > c.number
            UNION ALL
            SELECT 1 FROM chunks AS d WHERE d.step_id = c.step_id AND d.position = c.position AND d.number > c.number)
    END
ORDER BY position, number, serial;

-- name: chunks_as_ended
-- Of the attempts that decided their tasks.
SELECT a.id, 0, serial, a.step_id, a.position, a.number, stream, size, pack_offset, data
FROM attempts AS a INDEXED BY attempts_by_job CROSS JOIN chunks AS c USING (step_id, position, number)
WHERE job_id = :job AND a.id >= :attempt AND outcome NOT IN ('waiting', 'reopened') AND instr(:streams, stream)
    AND serial > iif(a.id = :attempt, :serial, -1)
ORDER BY a.id, serial;

-- name: newest_attempt
SELECT coalesce(max(id), 0) FROM attempts WHERE job_id = ?;
