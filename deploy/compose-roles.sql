-- The worker's role in docker-compose.yml. Unlike a superuser it is subject to
-- row-level security, as a production worker is.
CREATE ROLE canaryq_worker LOGIN PASSWORD 'canaryq_worker';
