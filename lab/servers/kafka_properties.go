package servers

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// properties returns the node's server.properties.
func (n *KafkaNode) properties() map[string]string {
	cfg := n.cluster.cfg
	replicas := strconv.Itoa(min(cfg.Brokers, 3))
	inSync := "1"
	if cfg.Brokers >= 3 {
		inSync = "2"
	}
	properties := map[string]string{
		"node.id":                   strconv.Itoa(n.id),
		"log.dirs":                  n.DataDir(),
		"controller.quorum.voters":  fmt.Sprintf("%d@%s", n.cluster.controllerID(), hostPort(n.cluster.quorumPort)),
		"auto.create.topics.enable": "false",

		"default.replication.factor":               replicas,
		"offsets.topic.replication.factor":         replicas,
		"transaction.state.log.replication.factor": replicas,
		"min.insync.replicas":                      inSync,
		"transaction.state.log.min.isr":            inSync,

		// Notice failures in seconds, and start groups at once.
		"broker.heartbeat.interval.ms":     "500",
		"broker.session.timeout.ms":        "4000",
		"replica.lag.time.max.ms":          "6000",
		"group.initial.rebalance.delay.ms": "0",
		"group.min.session.timeout.ms":     strconv.FormatInt(minSessionTimeout.Milliseconds(), 10),

		// Fit a small heap and few cores.
		"offsets.topic.num.partitions":         "3",
		"transaction.state.log.num.partitions": "3",
		"log.cleaner.dedupe.buffer.size":       "8388608",
		"num.network.threads":                  "2",
		"num.io.threads":                       "4",
		"background.threads":                   "2",
	}
	maps.Copy(properties, n.roleProperties())
	maps.Copy(properties, cfg.Properties)
	return properties
}

// roleProperties says what the node is and where it listens.
func (n *KafkaNode) roleProperties() map[string]string {
	var roles, bound, advertised []string
	if n.isBroker() {
		roles = append(roles, "broker")
	}
	if n.isController() {
		roles = append(roles, "controller")
	}
	for _, name := range slices.Sorted(maps.Keys(n.listeners)) {
		bound = append(bound, name+"://"+n.listeners[name])
		advertised = append(advertised, name+"://"+n.advertised(name))
	}
	protocols := []string{plainListener + ":PLAINTEXT", controllerListener + ":PLAINTEXT"}
	for name, protocol := range n.cluster.cfg.Listeners {
		protocols = append(protocols, name+":"+protocol)
	}
	return map[string]string{
		"process.roles":                  strings.Join(roles, ","),
		"listeners":                      strings.Join(bound, ","),
		"advertised.listeners":           strings.Join(advertised, ","),
		"listener.security.protocol.map": strings.Join(protocols, ","),
		"controller.listener.names":      controllerListener,
		"inter.broker.listener.name":     plainListener,
	}
}

// encodeProperties escapes newlines, so that a value can be a PEM certificate.
func encodeProperties(properties map[string]string) []byte {
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	var file []byte
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		file = fmt.Appendf(file, "%s=%s\n", name, escape.Replace(properties[name]))
	}
	return file
}
