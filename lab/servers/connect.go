package servers

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// DebeziumVersion is the release of the PostgreSQL connector that [StartConnect] runs.
const DebeziumVersion = "3.7.1.Final"

// ConnectConfig configures a private Kafka Connect.
type ConnectConfig struct {
	// Brokers are the addresses of an Apache Kafka.
	Brokers []string
	// Properties override the worker's, which include those that
	// deploy/debezium/worker.properties recommends.
	Properties map[string]string
	// Env holds "NAME=value" entries, for a connector's ${env:NAME}.
	Env []string
}

// Connect is a Kafka Connect cluster of one worker, with Debezium's PostgreSQL
// connector. The embedded process is its JVM.
type Connect struct {
	*Process
	url  string
	dir  string
	java ProcessConfig
}

// StartConnect starts a worker and returns once it takes connectors. The first
// call in a clone fetches it with Maven.
func StartConnect(ctx context.Context, cfg ConnectConfig) (*Connect, error) {
	jars, err := Jars(ctx, "connect",
		"org.apache.kafka:connect-runtime:"+KafkaVersion,
		"org.apache.kafka:connect-json:"+KafkaVersion,
		"io.debezium:debezium-connector-postgres:"+DebeziumVersion,
		"org.slf4j:slf4j-simple:1.7.36")
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	c := &Connect{url: "http://" + hostPort(port)}
	if c.dir, err = TempDir("connect"); err != nil {
		return nil, err
	}
	if err = c.configure(jars, "connect-"+strconv.Itoa(port), cfg); err == nil {
		err = c.Start(ctx)
	}
	if err != nil {
		c.Stop()
		return nil, fmt.Errorf("start Kafka Connect: %w", err)
	}
	return c, nil
}

func (c *Connect) configure(jars, group string, cfg ConnectConfig) (err error) {
	properties := map[string]string{
		"bootstrap.servers":                            strings.Join(cfg.Brokers, ","),
		"listeners":                                    c.url,
		"group.id":                                     group,
		"key.converter":                                "org.apache.kafka.connect.json.JsonConverter",
		"value.converter":                              "org.apache.kafka.connect.json.JsonConverter",
		"plugin.discovery":                             "service_load", // scanning the jars takes many seconds
		"offset.storage.partitions":                    "1",
		"status.storage.partitions":                    "1",
		"scheduled.rebalance.max.delay.ms":             "0",
		"exactly.once.source.support":                  "enabled",
		"offset.flush.interval.ms":                     "1000",
		"config.providers":                             "env",
		"config.providers.env.class":                   "org.apache.kafka.common.config.provider.EnvVarConfigProvider",
		"config.providers.env.param.allowlist.pattern": "TAILRACE_DEBEZIUM_.*",
	}
	for _, kind := range []string{"config", "offset", "status"} {
		properties[kind+".storage.topic"] = group + "-" + kind
		properties[kind+".storage.replication.factor"] = "-1"
	}
	maps.Copy(properties, cfg.Properties)
	file := filepath.Join(c.dir, "worker.properties")
	if c.java, err = Java(jars, c.dir, "org.apache.kafka.connect.cli.ConnectDistributed", file); err != nil {
		return err
	}
	c.java.Env = cfg.Env
	return os.WriteFile(file, encodeProperties(properties), 0o600)
}

// Start starts the worker again after Kill. It resumes its connectors.
func (c *Connect) Start(ctx context.Context) error {
	process, err := StartProcess(c.java)
	if err != nil {
		return err
	}
	c.Process = process
	return process.WaitReady(ctx, func(ctx context.Context) error {
		_, err := c.Call(ctx, http.MethodGet, "/health", nil)
		return err
	})
}

// Stop kills the worker and deletes its files. It may be called more than once.
func (c *Connect) Stop() {
	if c.Process != nil {
		c.Kill()
	}
	_ = os.RemoveAll(c.dir)
}

// Log returns all that the worker has logged.
func (c *Connect) Log() ([]byte, error) { return os.ReadFile(c.java.Log) }

// Call makes a request of the worker's REST API, with a JSON body or none. For a
// refusal, the error holds the worker's answer.
func (c *Connect) Call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

// Register creates or updates a connector, and returns once its task runs.
func (c *Connect) Register(ctx context.Context, name string, config map[string]string) error {
	body, err := json.Marshal(config)
	if err != nil {
		return err
	}
	if _, err := c.Call(ctx, http.MethodPut, "/connectors/"+name+"/config", body); err != nil {
		return err
	}
	return c.AwaitTask(ctx, name)
}

// AwaitTask returns once a connector's task runs, or with its trace once it has failed.
func (c *Connect) AwaitTask(ctx context.Context, name string) error {
	var task struct{ State, Trace string }
	err := c.WaitReady(ctx, func(ctx context.Context) error {
		answer, err := c.Call(ctx, http.MethodGet, "/connectors/"+name+"/tasks/0/status", nil)
		if err == nil {
			err = json.Unmarshal(answer, &task)
		}
		if err == nil && task.State != "RUNNING" && task.State != "FAILED" {
			err = fmt.Errorf("the task of connector %s is %s", name, task.State)
		}
		return err
	})
	if err == nil && task.State == "FAILED" {
		return fmt.Errorf("the task of connector %s failed: %s", name, task.Trace)
	}
	return err
}
