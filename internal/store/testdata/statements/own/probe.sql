BEGIN;
SELECT count(*) FROM (
	SELECT FROM canaryq.jobs WHERE id = 0
	FOR KEY SHARE NOWAIT) cq_probed;
ROLLBACK;

BEGIN;
SELECT count(*) FROM (
	SELECT FROM canaryq.jobs WHERE id = 0
) cq_probed;
ROLLBACK;
