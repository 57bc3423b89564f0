-- What each worker finds wrong with a queue, from its first sighting. A row outlives its
-- worker, until another goes on from its age or proves that the trouble is over.
CREATE TABLE canaryq.troubles (
    queue text COLLATE "C",
    cause text COLLATE "C",
    worker text COLLATE "C",
    since timestamptz NOT NULL,
    seen_at timestamptz NOT NULL,
    expires timestamptz NOT NULL, -- Unless its worker confirms it by then, the others take it over.
    alarming boolean NOT NULL, -- It has outlasted its grace period.
    by_work boolean NOT NULL, -- Only running jobs can show it, or its end.
    subjects text[], -- Mostly ids of jobs.
    kinds jsonb, -- The kinds that it concerns, and when each last succeeded on another worker.
    retried_by timestamptz NOT NULL, -- The jobs that it has put off have come round again by then.
    unproved_ns bigint NOT NULL, -- How long workers have since watched, and found neither it nor its end.
    PRIMARY KEY (queue, cause, worker)
);
