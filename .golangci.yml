version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - intrange
    - makezero
    - misspell
    - nilerr
    - nolintlint
    - testifylint
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        product:
          files: ["!$test", "!**/internal/testing/**"]
          deny:
            - pkg: github.com/collwatch/collwatch/internal/testing
              desc: only tests may import test helpers
    forbidigo:
      forbid:
        - pattern: ^[tb]\.Skip(f|Now)?$
          msg: a skip hides a test; package outside has those that are expected
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      - path: internal/testing/outside
        linters: [forbidigo]

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
