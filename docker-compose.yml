# A stack to try canaryq on, not to deploy: the passwords are public, and
# Temporal is its dev server.
#
#   docker compose up --build --wait
#   docker compose exec worker canaryq enqueue greet '{"name": "world"}'
#   docker compose exec worker canaryq status
#
# The console is at http://localhost:9470, and its token is canaryq-compose-admin.
# The Temporal web UI is at http://localhost:8233.
name: canaryq

services:
  postgres:
    image: postgres:18.6-bookworm
    environment:
      POSTGRES_DB: canaryq
      POSTGRES_PASSWORD: postgres
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes:
      - postgres:/var/lib/postgresql
      - ./deploy/compose-roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
    healthcheck:
      # Over TCP, which stays closed until the init scripts have run.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 30

  temporal:
    image: temporalio/temporal:1.7.0
    command: [server, start-dev, --ip=0.0.0.0, --db-filename=/home/temporal/temporal.db, --log-level=error]
    ports:
      - "127.0.0.1:${TEMPORAL_PORT:-7233}:7233"
      - "127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8233"
    volumes: ["temporal:/home/temporal"]
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace=default, --address=127.0.0.1:7233]
      interval: 5s
      retries: 20

  migrate:
    build: .
    command: [migrate, --worker-role, canaryq_worker]
    environment:
      CANARYQ_DATABASE_URL: postgres://postgres:postgres@postgres/canaryq?sslmode=disable
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    build: .
    command: [worker]
    init: true # Reaps what command handlers leave behind.
    restart: unless-stopped
    stop_grace_period: 45s
    environment:
      CANARYQ_DATABASE_URL: postgres://canaryq_worker:canaryq_worker@postgres/canaryq?sslmode=disable
      CANARYQ_HANDLER_COMMAND: cat
      CANARYQ_HTTP_ADDRESS: 0.0.0.0:9464
      # Links in alerts lead here. A handler in another container needs http://console:9470 for its callbacks.
      CANARYQ_API_URL: http://localhost:${CONSOLE_PORT:-9470}
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:${WORKER_PORT:-9464}:9464"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      temporal: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9464/healthz"]
      interval: 5s
      retries: 12

  console:
    build: .
    command: [serve]
    restart: unless-stopped
    stop_grace_period: 15s
    environment:
      CANARYQ_DATABASE_URL: postgres://canaryq_worker:canaryq_worker@postgres/canaryq?sslmode=disable
      CANARYQ_API_ADDRESS: 0.0.0.0:9470
      CANARYQ_API_URL: http://localhost:${CONSOLE_PORT:-9470}
      CANARYQ_ADMIN_TOKEN: ${CANARYQ_ADMIN_TOKEN:-canaryq-compose-admin}
      CANARYQ_TEMPORAL_UI_URL: http://localhost:${TEMPORAL_UI_PORT:-8233}
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:${CONSOLE_PORT:-9470}:9470"]
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9470/readyz"]
      interval: 5s
      retries: 12

volumes:
  postgres:
  temporal:
