package bank;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import jakarta.annotation.PostConstruct;
import java.time.LocalDateTime;
import java.util.List;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.jdbc.support.GeneratedKeyHolder;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.Payload;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;
import org.springframework.transaction.support.TransactionTemplate;

/** A service with a polling relay and an inbox of its own. A write that fails ends it. */
@SpringBootApplication
@EnableScheduling
public class Bank {
  record Row(long id, String aggregateId, String eventType, String payload) {}

  private final JdbcClient jdbc;
  private final TransactionTemplate transaction;
  private final KafkaTemplate<String, String> kafka;

  Bank(JdbcClient jdbc, TransactionTemplate transaction, KafkaTemplate<String, String> kafka) {
    this.jdbc = jdbc;
    this.transaction = transaction;
    this.kafka = kafka;
  }

  public static void main(String[] args) {
    SpringApplication.run(Bank.class, args);
  }

  @PostConstruct
  void writeBacklog() {
    for (int round = 0; round < 100; round++) {
      credit();
    }
  }

  @Scheduled(fixedDelay = 100)
  void credit() {
    try {
      for (String account : jdbc.sql("SELECT id FROM accounts").query(String.class).list()) {
        transaction.executeWithoutResult(status -> jdbc.sql("UPDATE accounts SET n = n + 1 WHERE id = ? AND open RETURNING n")
            .param(account).query(Integer.class).optional().ifPresent(n -> store(account, n)));
      }
    } catch (RuntimeException e) {
      e.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  /** Checks the count of rows and the generated key, as Hibernate does. */
  private void store(String account, int n) {
    GeneratedKeyHolder key = new GeneratedKeyHolder();
    int rows = jdbc.sql("""
            INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload, status, created_at)
            VALUES ('Account', ?, 'Credited', ?::jsonb, 'INIT', ?)""")
        .params(account, "{\"account\":\"%s\",\"n\":%d}".formatted(account, n), LocalDateTime.now())
        .update(key, "id");
    if (rows != 1 || key.getKey() == null) {
      throw new IllegalStateException("the insert returned no row");
    }
  }

  @Scheduled(fixedDelay = 200)
  void relay() {
    transaction.executeWithoutResult(status -> {
      List<Row> rows = jdbc.sql("""
              SELECT id, aggregate_id, event_type, payload::text FROM outbox
              WHERE status = 'INIT' ORDER BY id LIMIT 10 FOR UPDATE SKIP LOCKED""").query(Row.class).list();
      for (Row row : rows) {
        ProducerRecord<String, String> record = new ProducerRecord<>("accounts", row.aggregateId(), row.payload());
        record.headers().add("id", Long.toString(row.id()).getBytes()).add("eventType", row.eventType().getBytes());
        kafka.send(record).join();
        jdbc.sql("UPDATE outbox SET status = 'PUBLISHED', published_at = now() WHERE id = ?").param(row.id()).update();
      }
    });
  }

  @KafkaListener(topics = "accounts", groupId = "bank")
  void apply(@Payload String body, @Header("id") byte[] id) throws Exception {
    while (jdbc.sql("SELECT count(*) FROM pauses").query(Integer.class).single() > 0) {
      Thread.sleep(50);
    }
    JsonNode step = new ObjectMapper().readTree(body);
    transaction.executeWithoutResult(status -> {
      if (jdbc.sql("INSERT INTO inbox VALUES (?) ON CONFLICT DO NOTHING").param(new String(id)).update() > 0) {
        jdbc.sql("INSERT INTO applied (account, n, consumer) VALUES (?, ?, 'old')")
            .params(step.get("account").asText(), step.get("n").asInt()).update();
      }
    });
  }
}
