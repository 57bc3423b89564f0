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
    # cmd -> worker -> starter -> workflows -> activities -> internal/store -> jobs.
    depguard:
      rules:
        above-starter:
          files: ["${config-path}/starter/**", "!$test"]
          deny:
            - &worker {pkg: github.com/canaryq/canaryq/worker, desc: imports run one way}
        above-workflows:
          files: ["${config-path}/workflows/**", "!$test"]
          deny:
            - *worker
            - &starter {pkg: github.com/canaryq/canaryq/starter, desc: imports run one way}
        above-activities:
          files: ["${config-path}/activities/**", "!$test"]
          deny:
            - *worker
            - *starter
            - &workflows {pkg: github.com/canaryq/canaryq/workflows, desc: imports run one way}
        above-store:
          files: ["${config-path}/internal/store/**", "!$test"]
          deny:
            - *worker
            - *starter
            - *workflows
            - &activities {pkg: github.com/canaryq/canaryq/activities, desc: imports run one way}
        above-jobs:
          files: ["${config-path}/jobs/**", "!$test"]
          deny:
            - *worker
            - *starter
            - *workflows
            - *activities
            - {pkg: github.com/canaryq/canaryq/internal/store, desc: imports run one way}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
