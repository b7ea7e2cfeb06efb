# The order service on PostgreSQL and Apache Kafka, for local use only:
#
#   docker compose up --build --wait
#   curl -H 'Content-Type: application/json' -d '{"productId":"P-001"}' 127.0.0.1:8080/orders
#   docker compose down --volumes
#
# The same, with Debezium on Kafka Connect doing the sending:
#
#   TAILRACE_SOURCE=debezium docker compose --profile debezium up --build
#
# On RabbitMQ, with no Kafka, at 127.0.0.1:8081:
#
#   docker compose --profile rabbitmq up --build --wait orders-rabbitmq
#
# Give `down` the same profile.
name: tailrace

x-database-url: &database-url postgres://tailrace:tailrace@postgres:5432/tailrace?sslmode=disable

services:
  postgres: &postgres
    image: postgres:17-alpine
    command: [postgres, -c, wal_level=logical]
    environment:
      POSTGRES_USER: tailrace
      POSTGRES_PASSWORD: tailrace
      POSTGRES_DB: tailrace
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first-run server answers on the socket and then restarts.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tailrace]
      interval: 2s
      timeout: 3s
      retries: 30

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # Containers and the host reach the broker by different names, so each has a listener.
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 15s
      retries: 12

  migrate:
    build: .
    command: [migrate]
    environment:
      TAILRACE_DATABASE_URL: *database-url
    depends_on:
      postgres: {condition: service_healthy}

  orders: &orders
    build: .
    entrypoint: [orders]
    environment:
      TAILRACE_DATABASE_URL: *database-url
      TAILRACE_KAFKA_BROKERS: kafka:19092
      TAILRACE_SOURCE: ${TAILRACE_SOURCE:-polling}
      ORDERS_ADDR: ":8080"
    ports: ["127.0.0.1:${ORDERS_PORT:-8080}:8080"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      kafka: {condition: service_healthy}
    # Longer than Docker's ten seconds, so that handlers can drain.
    stop_grace_period: 40s
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/products/P-001"]
      interval: 5s
      timeout: 3s
      retries: 12

  connect:
    profiles: [debezium]
    image: quay.io/debezium/connect:3.7
    environment:
      BOOTSTRAP_SERVERS: kafka:19092
      GROUP_ID: connect
      CONFIG_STORAGE_TOPIC: connect-config
      OFFSET_STORAGE_TOPIC: connect-offsets
      STATUS_STORAGE_TOPIC: connect-status
      # The settings of deploy/debezium/worker.properties, as this image takes them.
      CONNECT_CONFIG_PROVIDERS: env
      CONNECT_CONFIG_PROVIDERS_ENV_CLASS: org.apache.kafka.common.config.provider.EnvVarConfigProvider
      CONNECT_CONFIG_PROVIDERS_ENV_PARAM_ALLOWLIST_PATTERN: TAILRACE_DEBEZIUM_.*
      CONNECT_EXACTLY_ONCE_SOURCE_SUPPORT: enabled
      OFFSET_FLUSH_INTERVAL_MS: "1000"
      TAILRACE_DEBEZIUM_PASSWORD: tailrace
    ports: ["127.0.0.1:${CONNECT_PORT:-8083}:8083"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      test: [CMD-SHELL, 'curl --fail --silent "http://$$HOSTNAME:8083/connectors"']
      interval: 5s
      timeout: 5s
      retries: 36

  connector:
    profiles: [debezium]
    build: .
    entrypoint:
      - sh
      - -ec
      - |
        tailrace debezium enable
        tailrace debezium config > /tmp/connector.json
        wget -q -O /dev/null http://connect:8083/connectors/tailrace_debezium ||
          wget -q -O - --header 'Content-Type: application/json' --post-file /tmp/connector.json http://connect:8083/connectors
    environment:
      TAILRACE_DATABASE_URL: *database-url
    depends_on:
      connect: {condition: service_healthy}
      # It makes the topics, and sends any events that precede the slot.
      orders: {condition: service_healthy}

  # A database of its own, because an outbox goes to one broker.
  postgres-rabbitmq:
    <<: *postgres
    profiles: [rabbitmq]
    ports: []
    volumes: ["postgres-rabbitmq:/var/lib/postgresql/data"]

  rabbitmq:
    profiles: [rabbitmq]
    image: rabbitmq:4-alpine
    hostname: rabbitmq # its data is filed under this name
    environment:
      RABBITMQ_DEFAULT_USER: tailrace
      RABBITMQ_DEFAULT_PASS: tailrace
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      # Not rabbitmq-diagnostics: run as root before the server, it leaves a cookie that the server cannot read.
      test: [CMD, nc, -z, 127.0.0.1, "5672"]
      interval: 2s
      timeout: 3s
      retries: 60

  orders-rabbitmq:
    <<: *orders
    profiles: [rabbitmq]
    environment:
      TAILRACE_DATABASE_URL: postgres://tailrace:tailrace@postgres-rabbitmq:5432/tailrace?sslmode=disable
      TAILRACE_RABBITMQ_URL: amqp://tailrace:tailrace@rabbitmq:5672/
      # Nothing here reads this topic, and RabbitMQ keeps an event only for a queue.
      TAILRACE_RABBITMQ_QUEUES: accounts:order.settled
      ORDERS_ADDR: ":8080"
    ports: ["127.0.0.1:${ORDERS_RABBITMQ_PORT:-8081}:8080"]
    depends_on:
      postgres-rabbitmq: {condition: service_healthy}
      rabbitmq: {condition: service_healthy}

volumes:
  postgres:
  kafka:
  postgres-rabbitmq:
  rabbitmq:
