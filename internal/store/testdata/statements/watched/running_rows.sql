\set found '{}'
\set from '(0,0)'
\set limit '10000'
\set most '1000'
\set to '(128,0)'
BEGIN;
SELECT *, now() FROM (
	(
		SELECT "id"::text AS cq_id,
		coalesce("tenant"::text, '') AS cq_lane,
		(NULL)::timestamptz AS cq_since, coalesce(NULL, interval '0') AS cq_timeout,
		ctid::text AS cq_place
		FROM "public"."tasks" WHERE ((true) AND "status" IN ('running')) AND (true)
		AND ctid >= :'from'::text::tid AND ctid < :'to'::text::tid LIMIT :'limit')
	UNION (
		SELECT "id"::text AS cq_id,
		coalesce("tenant"::text, '') AS cq_lane,
		(NULL)::timestamptz AS cq_since, coalesce(NULL, interval '0') AS cq_timeout,
		ctid::text AS cq_place
		FROM "public"."tasks" WHERE ((true) AND "status" IN ('running')) AND (true)
		AND ctid = ANY (:'found'::text[]::tid[]) LIMIT :'limit')
) cq_running
ORDER BY row_number() OVER (PARTITION BY cq_lane ORDER BY cq_since DESC) > 1, cq_since, cq_id LIMIT :'most';
ROLLBACK;
