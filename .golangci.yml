version: "2"

run:
  relative-path-mode: cfg # so that the rules below hold in both modules
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tailrace-go/tailrace]

linters:
  default: none
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errcheck
    - errorlint
    - govet
    - ineffassign
    - nilnesserr
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - staticcheck
    - unconvert
    - unused
    - usestdlibvars

  exclusions:
    presets:
      - std-error-handling # unchecked Close, Flush, Remove and Print

  settings:
    errcheck:
      exclude-functions:
        # Deferred as a safety net, where it fails after every commit.
        - (*database/sql.Tx).Rollback

    nolintlint:
      require-explanation: true
      require-specific: true

    rowserrcheck:
      packages: [github.com/jmoiron/sqlx]

    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unexported-return
        - name: var-naming

    # Imports run one way: cmd, handlers, app, the parts, internal/store. The wide rules
    # list what they leave out, so that a new package is held to them unless it is named.
    depguard:
      rules:
        examples:
          files: ["${base-path}/{handlers,examples,cmd/orders}/**", "!$test"]
          deny:
            - {pkg: github.com/tailrace-go/tailrace/internal, desc: &copied users copy this example into their own module}
            - {pkg: github.com/tailrace-go/tailrace/admin/dashboard, desc: *copied}
            - {pkg: github.com/tailrace-go/tailrace/admin/metrics, desc: *copied}
            - {pkg: github.com/tailrace-go/tailrace/broker/kafkaclient, desc: *copied}

        product:
          files: [$all, "!$test", "!${base-path}/lab/**"]
          deny:
            - {pkg: github.com/tailrace-go/tailrace/lab, desc: the product does not import what tests it}

        library:
          files: [$all, "!$test", "!${base-path}/{cmd,examples,lab/tools}/**"]
          deny:
            - {pkg: github.com/tailrace-go/tailrace/handlers, desc: the library does not import its example}

        parts:
          files: [$all, "!$test", "!${base-path}/{app/cqrstx,cmd,drivers,examples,handlers,tailracetest,lab/deploytest,lab/drill,lab/tools}/**"]
          deny:
            - {pkg: github.com/tailrace-go/tailrace/app, desc: app builds the parts and no part imports it}

        operations:
          files: [$all, "!$test", "!${base-path}/{admin,app,cmd,examples,handlers,lab,tailracetest}/**"]
          deny:
            - {pkg: github.com/tailrace-go/tailrace/admin, desc: admin observes the other parts and none imports it}

        store:
          files: ["${base-path}/internal/{header,logs,store,text,wait}/**", "!$test"]
          list-mode: lax
          allow: [github.com/tailrace-go/tailrace/internal/header, github.com/tailrace-go/tailrace/internal/text, github.com/tailrace-go/tailrace/internal/wait]
          deny:
            - {pkg: github.com/tailrace-go/tailrace, desc: the store and these helpers lie below the parts}

        # What these packages import is linked into every service that uses Tailrace.
        light:
          files:
            - $all
            - "!$test"
            - "!${base-path}/{broker/amqp,cmd,internal/confluent,outbox/registry,drivers,examples,forwarder/cdc,lab,tailracetest}/**"
          deny:
            - {pkg: github.com/ThreeDotsLabs/watermill-amqp, desc: &optional importing app must not link this}
            - {pkg: github.com/jackc, desc: *optional}
            - {pkg: github.com/rabbitmq, desc: *optional}
            - {pkg: github.com/spf13, desc: *optional}
            - {pkg: github.com/tailrace-go/tailrace/broker/amqp, desc: *optional}
            - {pkg: github.com/tailrace-go/tailrace/forwarder/cdc, desc: *optional}
            - {pkg: github.com/tailrace-go/tailrace/internal/confluent, desc: *optional}
            - {pkg: github.com/tailrace-go/tailrace/outbox/registry, desc: *optional}
            - {pkg: github.com/twmb/franz-go, desc: *optional}
            - {pkg: gorm.io, desc: *optional}
            - {pkg: github.com/stretchr/testify, desc: &tests this is for tests only}
            - {pkg: github.com/tailrace-go/tailrace/tailracetest, desc: *tests}
            - {pkg: go.uber.org/goleak, desc: *tests}
            - {pkg: pgregory.net/rapid, desc: *tests}
            - {pkg: testing, desc: *tests}

        servers:
          files: ["${base-path}/lab/servers/**", "!$test"]
          deny:
            - {pkg: github.com/stretchr/testify, desc: &demo the demo links this package; test helpers go in testenv}
            - {pkg: testing, desc: *demo}
