version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        - (*github.com/jackc/pgx/v5.Conn).Close
        - (github.com/jackc/pgx/v5.Tx).Rollback
    forbidigo:
      forbid:
        - {pattern: '^pgx\.NamedArgs$', msg: 'a misspelt argument would become NULL: use store.Args'}
    gocritic:
      disabled-checks: [exitAfterDefer]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: error-return
        - name: error-strings
        - name: increment-decrement
        - name: indent-error-flow
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming
    # Imports run one way:
    # cmd -> worker -> workflows -> activities -> engine, monitor, alert -> store -> health -> jobs, queue.
    depguard:
      rules:
        queue:
          files: ["${config-path}/queue/**", "!$test"]
          list-mode: strict
          allow: [$gostd]
        starter:
          files: ["${config-path}/starter/**", "!$test"]
          list-mode: strict
          allow: [$gostd, go.temporal.io, github.com/canaryq/canaryq/queue, github.com/canaryq/canaryq/internal/refusal, github.com/canaryq/canaryq/internal/secret, github.com/canaryq/canaryq/internal/wait]
        jobs:
          files: ["${config-path}/jobs/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/jackc/pgx, go.opentelemetry.io/otel, github.com/canaryq/canaryq/internal/duration, github.com/canaryq/canaryq/internal/handlers/jobctx, github.com/canaryq/canaryq/internal/store/pooler, github.com/canaryq/canaryq/internal/wait]
        health:
          files: ["${config-path}/internal/health/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/canaryq/canaryq/queue, github.com/canaryq/canaryq/internal/doctor, github.com/canaryq/canaryq/internal/text, github.com/canaryq/canaryq/internal/xslices]
        serve:
          files: ["!${config-path}/cmd/**", "!${config-path}/internal/server/**", "!${config-path}/internal/devstack/sandbox/**", "!$test"]
          deny:
            - {pkg: github.com/danielgtaylor/huma, desc: a worker or a producer must not link the server}
            - {pkg: github.com/canaryq/canaryq/internal/server/api, desc: a worker or a producer must not link the server}
            - {pkg: github.com/canaryq/canaryq/internal/server/console, desc: a worker or a producer must not link the server}
            - {pkg: github.com/canaryq/canaryq/internal/server$, desc: a worker or a producer must not link the server}
        workflows:
          files: ["${config-path}/workflows/**", "!$test"]
          deny:
            - &worker {pkg: github.com/canaryq/canaryq/worker, desc: imports run one way}
            - &starter {pkg: github.com/canaryq/canaryq/starter, desc: imports run one way}
            - &store {pkg: github.com/canaryq/canaryq/internal/store, desc: imports run one way}
        activities:
          files: ["${config-path}/activities/**", "!$test"]
          deny:
            - *worker
            - *starter
            - &workflows {pkg: github.com/canaryq/canaryq/workflows, desc: imports run one way}
        engine:
          files: ["${config-path}/internal/engine/**", "!$test"]
          deny:
            - *worker
            - *starter
            - *workflows
            - &activities {pkg: github.com/canaryq/canaryq/activities, desc: imports run one way}
            - &temporal {pkg: go.temporal.io, desc: imports run one way}
            - &monitor {pkg: github.com/canaryq/canaryq/internal/health/monitor, desc: imports run one way}
            - &alert {pkg: github.com/canaryq/canaryq/internal/alert, desc: imports run one way}
        monitor:
          files: ["${config-path}/internal/health/monitor/**", "!$test"]
          deny:
            - *worker
            - *starter
            - *workflows
            - *activities
            - *temporal
            - &engine {pkg: github.com/canaryq/canaryq/internal/engine, desc: imports run one way}
            - *alert
        alert:
          files: ["${config-path}/internal/alert/**", "!$test"]
          deny:
            - *worker
            - *starter
            - *workflows
            - *activities
            - *temporal
            - *engine
            - *monitor
            - *store
        store:
          files: ["${config-path}/internal/store/**", "!${config-path}/internal/store/record/**", "!$test"]
          deny:
            - *worker
            - *starter
            - *workflows
            - *activities
            - *temporal
            - *engine
            - *monitor
            - *alert
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: '_test\.go$', linters: [forbidigo]}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
