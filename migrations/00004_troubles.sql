-- Since when each of a queue's troubles has lasted, until a worker proves that it is over.
CREATE TABLE canaryq.troubles (
    queue text COLLATE "C",
    cause text COLLATE "C",
    since timestamptz NOT NULL,
    PRIMARY KEY (queue, cause)
);
