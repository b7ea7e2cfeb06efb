package config_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
)

// fromEnv loads just these variables, given without their prefix.
func fromEnv(t *testing.T, pairs ...string) (config.Config, error) {
	for _, s := range new(config.Config).Settings() {
		t.Setenv(s.Name, "")
		t.Setenv(s.Name+"_FILE", "")
	}
	for i := 0; i < len(pairs); i += 2 {
		t.Setenv("TAILRACE_"+pairs[i], pairs[i+1])
	}
	return config.FromEnv()
}

func TestZeroValueResolvesOnACopy(t *testing.T) {
	given := config.Config{Kafka: config.Kafka{Brokers: []string{" a:1, b:2"}}}
	resolved, err := given.Resolve()
	require.NoError(t, err)
	require.Equal(t, []string{"a:1", "b:2"}, resolved.Kafka.Brokers)
	require.Equal(t, config.Config{Kafka: config.Kafka{Brokers: []string{" a:1, b:2"}}}, given)
	require.Equal(t, "tailrace", resolved.Schema)
	require.Equal(t, config.SourcePolling, resolved.Source)
	require.Less(t, resolved.Forwarder.LeaseTTL, 9*time.Second, "a standby must be sending within ten seconds")
	require.Zero(t, resolved.Retention, "a default must not replace what the database has stored")

	again, err := resolved.Resolve()
	require.NoError(t, err)
	require.Equal(t, resolved, again)
}

func TestEveryDefaultCanBeTypedBack(t *testing.T) {
	var typed config.Config
	for _, s := range typed.Settings() {
		require.NoError(t, s.Set(s.Default), s.Name)
	}
	got, err := typed.Resolve()
	require.NoError(t, err)
	want, _ := config.Config{}.Resolve()
	want.Retention = config.Retention{History: 7 * 24 * time.Hour, Inbox: 14 * 24 * time.Hour, KeepPayloads: true} // typed, they count as set
	require.Equal(t, want, got)
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	for name, spellings := range map[string][]string{
		"KAFKA_BROKERS":         {"a:1,b:2", " a:1 , b:2, ", "a:1 b:2\r\n", `"a:1;b:2"`, "a:1,b:2,a:1"},
		"SOURCE":                {"cdc", "CDC", " Cdc\r", "'cdc'"},
		"ROLES":                 {"forwarder,consumer", "Forwarder, CONSUMER,"},
		"SCHEMA":                {"billing", "Billing "},
		"SHUTDOWN_TIMEOUT":      {"90s", "1m30s", "1m 30s", "1.5 MIN", "90 seconds", "90000ms"},
		"INBOX_RETENTION":       {"336h", "14d", "14 Days", "2w"},
		"FORWARDER_BATCH_SIZE":  {"10000", "10,000", "10_000", " 10 000 "},
		"FORWARDER_BATCH_BYTES": {"1572864", "1,572,864", "1.5MiB", "1536 kib"},
		"DATABASE_URL":          {"postgres://u:p@db/shop?sslmode=require", `"postgres://u:p@db/shop?sslmode=require"`, "POSTGRES://u:p@db/shop?sslmode=require"},
		"RABBITMQ_URL":          {"amqp://u:p@mq/", "'amqp://u:p@mq/'"},
		"CDC_TIMEOUT":           {"1001ms", "1.001s", "\ufeff1.001s", "1.001\u00a0s", `" 1.001s "`},
		"ADMIN_READ_ONLY":       {"true", "TRUE", "yes", "1", "On"},
	} {
		clean, err := fromEnv(t, name, spellings[0])
		require.NoError(t, err)
		require.NotZero(t, clean)
		for _, spelling := range spellings[1:] {
			got, err := fromEnv(t, name, spelling)
			require.NoError(t, err)
			require.Equal(t, clean, got, "%s=%q", name, spelling)
		}
	}
}

func TestBadSettingIsNamedWithItsValueAndFix(t *testing.T) {
	for _, bad := range [][3]string{
		{"KAFKA_BROKERS", "kafka", "host:port"},
		{"KAFKA_BROKERS", "kafka://a:9092", "no scheme"},
		{"KAFKA_BROKERS", "a:99999", "host:port"},
		{"SOURCE", "wal", "polling, cdc, debezium"},
		{"ROLES", "forwarder,sender", "publisher, forwarder, consumer"},
		{"SCHEMA", "a;drop", "letters, digits and underscores"},
		{"SERVICE", "my shop", "letters, digits"},
		{"SHUTDOWN_TIMEOUT", "30", "with a unit"},
		{"SHUTDOWN_TIMEOUT", "-5s", "with a unit"},
		{"SHUTDOWN_TIMEOUT", "0s", "the least is 100ms"},
		{"FORWARDER_BATCH_SIZE", "0", "the least is 1"},
		{"FORWARDER_BATCH_SIZE", "1.000", "whole number"},
		{"FORWARDER_BATCH_SIZE", "99999999", "the most is 50000"},
		{"FORWARDER_BATCH_BYTES", "1,5MB", "1.5MB"},
		{"FORWARDER_BATCH_BYTES", "1TB", "the most is"},
		{"INBOX_RETENTION", "1M", "minutes or months"},
		{"ADMIN_ADDR", "9090", "host:port"},
	} {
		_, err := fromEnv(t, bad[0], bad[1])
		require.ErrorContains(t, err, "TAILRACE_"+bad[0])
		require.ErrorContains(t, err, fmt.Sprintf("%q", bad[1]))
		require.ErrorContains(t, err, bad[2])
	}
	_, err := config.Config{Source: "wal", Forwarder: config.Forwarder{BatchSize: -1}}.Resolve()
	require.ErrorContains(t, err, "Config.Source")
	require.ErrorContains(t, err, "Config.Forwarder.BatchSize")
}

func TestSecretComesFromAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "url")
	_, err := fromEnv(t, "DATABASE_URL_FILE", path)
	require.ErrorContains(t, err, "TAILRACE_DATABASE_URL_FILE")

	require.NoError(t, os.WriteFile(path, []byte("\ufeffhost=db password='a b'\r\n"), 0o600))
	cfg, err := fromEnv(t, "DATABASE_URL_FILE", path)
	require.NoError(t, err)
	require.Equal(t, "host=db password='a b'", cfg.DatabaseURL)

	_, err = fromEnv(t, "DATABASE_URL_FILE", path, "DATABASE_URL", "host=other")
	require.ErrorContains(t, err, "both set")
}

func TestMistypedVariableGetsAWarningWithoutItsValue(t *testing.T) {
	var logged strings.Builder
	log.SetOutput(&logged) // where slog's default goes
	defer log.SetOutput(os.Stderr)
	_, err := fromEnv(t, "DATABSE_URL", "hunter2", "SCHEMA_FILE", "x", "SOURCE", "cdc", "SERVICE_HOST", "10.0.0.1", "ADMIN_PORT_80_TCP", "x")
	require.NoError(t, err)
	for name, warned := range map[string]bool{"DATABSE_URL": true, "SCHEMA_FILE": true, "SOURCE": false, "SERVICE_HOST": false, "PORT": false, "hunter2": false} {
		require.Equal(t, warned, strings.Contains(logged.String(), name), "%s in %s", name, &logged)
	}
}

func TestErrorNamesItsSettingToAProgram(t *testing.T) {
	_, typed := fromEnv(t, "SOURCE", "wal")
	_, given := config.Config{Source: "wal"}.Resolve()
	for _, err := range []error{typed, given} {
		bad, ok := errors.AsType[*config.SettingError](err)
		require.True(t, ok)
		require.Equal(t, [2]string{"TAILRACE_SOURCE", "Source"}, [2]string{bad.Name, bad.Field})
	}
	_, err := fromEnv(t, "ADMIN_TOKEN_FILE", filepath.Join(t.TempDir(), "none"))
	require.ErrorAs(t, err, new(*config.SettingError))
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestMisplacedPasswordIsRefusedAndNotShown(t *testing.T) {
	for _, bad := range [][2]string{
		// A driver takes these for key=value, and sends them to a default host as a parameter's name.
		{"DATABASE_URL", "jdbc:postgresql://db/shop?password=hunter2"},
		{"DATABASE_URL", "postgresql+asyncpg://u:hunter2@db/shop?sslmode=require"},
		{"CDC_DATABASE_URL", "u:hunter2@db/shop?sslmode=require"},
		// The slash would make a host and a port of the user and the password's start.
		{"DATABASE_URL", "postgres://u:12/hunter2@db/shop"},
		{"DATABASE_URL_FILE", "host=db password=hunter2"},
		{"KAFKA_SASL_PASSWORD_FILE", "hunter2"},
		{"KAFKA_BROKERS", "user:hunter2@kafka:9092"},
		{"SCHEMA", "host=db password=hunter2"},
	} {
		_, err := fromEnv(t, bad[0], bad[1])
		require.ErrorContains(t, err, "TAILRACE_"+bad[0], bad[1])
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestPasswordKeepsItsQuotesAndInGoItsSpace(t *testing.T) {
	cfg, err := fromEnv(t, "KAFKA_SASL_PASSWORD", `"a b"`, "KAFKA_SASL_USERNAME", "Jones'")
	require.NoError(t, err)
	require.Equal(t, config.KafkaSASL{Username: "Jones'", Password: `"a b"`}, cfg.Kafka.SASL)

	cfg.Kafka.SASL.Password = " a "
	cfg, err = cfg.Resolve()
	require.NoError(t, err)
	require.Equal(t, " a ", cfg.Kafka.SASL.Password)
}

// Every part resolves the Config again, so one that changed each time would give
// the parts of a process different settings.
func FuzzAcceptedSettingIsFinalAndARefusedSecretIsNotShown(f *testing.F) {
	for _, seed := range []string{"1", "9999999999999999999h", "1e9", "a:1,,", "\x00", "1.5 MiB", "[::1]:9092", "-1", "amqp://u:hunter2@h/", "postgres://u:hunter2@/", "a.b:c"} {
		f.Add(uint8(0), seed)
	}
	count := len(new(config.Config).Settings())
	for i := range count {
		f.Add(uint8(i), "a:1")
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		var cfg config.Config
		s := cfg.Settings()[int(which)%count]
		if err := s.Set(text); err != nil {
			require.ErrorContains(t, err, s.Name)
			if s.Secret || strings.Contains(text, "@") {
				require.NotContains(t, err.Error(), "hunter2")
			}
			return
		}
		once, err := cfg.Resolve()
		require.NoError(t, err)
		twice, err := once.Resolve()
		require.NoError(t, err)
		require.Equal(t, once, twice)
	})
}
