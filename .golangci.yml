version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, gocyclo, lll, nolintlint, unconvert, unparam, wastedassign]
  settings:
    gocyclo:
      min-complexity: 20
    lll:
      line-length: 120
      tab-width: 4
    errcheck:
      exclude-functions:
        # It returns its receiver, for chaining.
        - (*github.com/millrace/millrace/internal/problem.Problem).Fixf
        - (*github.com/millrace/millrace/internal/problem.Problem).Runf
    # A package imports only those of lower layers. Tests may import any.
    depguard:
      rules:
        foundations:
          files:
            - "**/internal/allowlist/**"
            - "**/internal/certs/**"
            - "**/internal/change/**"
            - "**/internal/fit/**"
            - "**/internal/lists/**"
            - "**/internal/logical/**"
            - "**/internal/mesh/ledger/**"
            - "**/internal/problem/**"
            - "**/internal/program/**"
            - "**/internal/queryapi/**"
            - "**/internal/retry/**"
            - "**/internal/schema/**"
            - "**/internal/store/**"
            - "**/internal/testenv/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/millrace/millrace/internal/change$
            - github.com/millrace/millrace/internal/fit
            - github.com/millrace/millrace/internal/lists
            - github.com/millrace/millrace/internal/logical
            - github.com/millrace/millrace/internal/problem
            - github.com/millrace/millrace/internal/retry
            - github.com/millrace/millrace/internal/schema
            - github.com/millrace/millrace/internal/connector$
          deny:
            - {pkg: github.com/millrace/millrace, desc: "the lowest layer knows the data model and errors"}
        connectors:
          files:
            - "**/internal/connector/**"
            - "**/internal/kit/**"
            - "!**/conformance/**"
            - "!**/sqltargettest/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/millrace/millrace/internal/allowlist
            - github.com/millrace/millrace/internal/certs
            - github.com/millrace/millrace/internal/change$
            - github.com/millrace/millrace/internal/connector
            - github.com/millrace/millrace/internal/kit
            - github.com/millrace/millrace/internal/mesh/ledger
            - github.com/millrace/millrace/internal/fit
            - github.com/millrace/millrace/internal/lists
            - github.com/millrace/millrace/internal/logical
            - github.com/millrace/millrace/internal/problem
            - github.com/millrace/millrace/internal/queryapi
            - github.com/millrace/millrace/internal/retry
            - github.com/millrace/millrace/internal/schema
            - github.com/millrace/millrace/internal/store
          deny:
            - {pkg: github.com/millrace/millrace, desc: "a connector knows the contracts, the kit and stores"}
        kit:
          files:
            - "**/internal/kit/**"
            - "!**/conformance/**"
            - "!**/sqltargettest/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/millrace/millrace/internal/allowlist
            - github.com/millrace/millrace/internal/certs
            - github.com/millrace/millrace/internal/change$
            - github.com/millrace/millrace/internal/connector$
            - github.com/millrace/millrace/internal/kit
            - github.com/millrace/millrace/internal/mesh/ledger
            - github.com/millrace/millrace/internal/fit
            - github.com/millrace/millrace/internal/lists
            - github.com/millrace/millrace/internal/logical
            - github.com/millrace/millrace/internal/problem
            - github.com/millrace/millrace/internal/queryapi
            - github.com/millrace/millrace/internal/retry
            - github.com/millrace/millrace/internal/schema
            - github.com/millrace/millrace/internal/store
          deny:
            - {pkg: github.com/millrace/millrace, desc: "the kit names no system"}
        poll:
          files:
            - "**/internal/poll/**"
            - "**/internal/transform/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/millrace/millrace/internal/change$
            - github.com/millrace/millrace/internal/connector$
            - github.com/millrace/millrace/internal/fit
            - github.com/millrace/millrace/internal/kit/fileformat
            - github.com/millrace/millrace/internal/kit/mode
            - github.com/millrace/millrace/internal/kit/sqltext
            - github.com/millrace/millrace/internal/lists
            - github.com/millrace/millrace/internal/logical
            - github.com/millrace/millrace/internal/problem
            - github.com/millrace/millrace/internal/retry
            - github.com/millrace/millrace/internal/schema
            - github.com/millrace/millrace/internal/store
          deny:
            - {pkg: github.com/millrace/millrace, desc: "poll and transform know abilities, never a driver"}
        changelog:
          files:
            - "**/internal/changelog/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/millrace/millrace/internal/change
            - github.com/millrace/millrace/internal/connector$
            - github.com/millrace/millrace/internal/kit
            - github.com/millrace/millrace/internal/fit
            - github.com/millrace/millrace/internal/lists
            - github.com/millrace/millrace/internal/logical
            - github.com/millrace/millrace/internal/problem
            - github.com/millrace/millrace/internal/retry
            - github.com/millrace/millrace/internal/schema
            - github.com/millrace/millrace/internal/store
          deny:
            - {pkg: github.com/millrace/millrace, desc: "a log knows abilities and stores, never a driver"}
        pump:
          files:
            - "**/internal/agent/**"
            - "**/internal/compare/**"
            - "**/internal/config/**"
            - "**/internal/cutover/**"
            - "**/internal/mesh/**"
            - "**/internal/pump/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/millrace/millrace/internal/agent
            - github.com/millrace/millrace/internal/allowlist
            - github.com/millrace/millrace/internal/change$
            - github.com/millrace/millrace/internal/compare
            - github.com/millrace/millrace/internal/connector$
            - github.com/millrace/millrace/internal/mesh
            - github.com/millrace/millrace/internal/poll
            - github.com/millrace/millrace/internal/fit
            - github.com/millrace/millrace/internal/kit/netting
            - github.com/millrace/millrace/internal/lists
            - github.com/millrace/millrace/internal/logical
            - github.com/millrace/millrace/internal/problem
            - github.com/millrace/millrace/internal/program
            - github.com/millrace/millrace/internal/pump
            - github.com/millrace/millrace/internal/retry
            - github.com/millrace/millrace/internal/schema
            - github.com/millrace/millrace/internal/store
            - github.com/millrace/millrace/internal/transform
          deny:
            - {pkg: github.com/millrace/millrace, desc: "the pump knows abilities, never a driver"}
        query:
          files:
            - "**/internal/query/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/millrace/millrace/internal/change$
            - github.com/millrace/millrace/internal/connector$
            - github.com/millrace/millrace/internal/fit
            - github.com/millrace/millrace/internal/lists
            - github.com/millrace/millrace/internal/logical
            - github.com/millrace/millrace/internal/problem
            - github.com/millrace/millrace/internal/pump
            - github.com/millrace/millrace/internal/query
            - github.com/millrace/millrace/internal/retry
            - github.com/millrace/millrace/internal/schema
            - github.com/millrace/millrace/internal/transform
          deny:
            - {pkg: github.com/millrace/millrace, desc: "a query knows abilities, never a driver or a hub"}
        hub:
          files:
            - "**/internal/after/**"
            - "**/internal/alert/**"
            - "**/internal/api/**"
            - "**/internal/auth/**"
            - "**/internal/hub/**"
            - "**/internal/repository/**"
            - "**/internal/scheduler/**"
            - "**/internal/web/**"
            - "**/internal/webhook/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/millrace/millrace/internal/kit/fileformat
          deny:
            - {pkg: github.com/millrace/millrace/internal/connector/, desc: "a hub knows abilities, never a driver"}
            - {pkg: github.com/millrace/millrace/internal/kit, desc: "a hub knows abilities, never a driver"}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
