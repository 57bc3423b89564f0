BEGIN;
EXPLAIN (COSTS off) SELECT FROM "public"."tasks" WHERE (true) AND "status" IN ('new') AND "public"."tasks"."tenant" > (SELECT (NULL::"public"."tasks")."tenant")
ORDER BY "public"."tasks"."tenant", "priority" DESC NULLS LAST, "run_at" LIMIT 1;
ROLLBACK;
