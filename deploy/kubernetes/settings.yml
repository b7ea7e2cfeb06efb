# What the pods share. Each setting is in docs/settings.md, and the order to apply these
# files in is in docs/deploying.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailrace
data:
  # Part of each consumer group's name, so choose it once.
  TAILRACE_SERVICE: orders
  TAILRACE_KAFKA_BROKERS: kafka:9092
