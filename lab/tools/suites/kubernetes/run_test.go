package kubernetes

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// object has the fields that the tests read, of every kind.
type object struct {
	APIVersion, Kind string
	Metadata         struct{ Name string }
	Data             map[string]string
	Spec             struct {
		Selector json.RawMessage
		Ports    []struct{ TargetPort string }
		Template struct {
			Metadata struct{ Labels map[string]string }
			Spec     struct {
				TerminationGracePeriodSeconds int
				Containers                    []container
			}
		}
	}
}

type container struct {
	Command, Args []string
	EnvFrom       []struct{ ConfigMapRef struct{ Name string } }
	Env           []struct {
		Name, Value string
		ValueFrom   *struct{ SecretKeyRef struct{ Key string } }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	LivenessProbe, ReadinessProbe struct{ HTTPGet struct{ Path, Port string } }
}

// cluster runs containers as processes.
type cluster struct {
	t          *testing.T
	objects    map[string]object // by kind/name
	secret     map[string]string
	bin        string
	entryPoint []string
}

type pod struct {
	*servers.Process
	ports map[string]int // by name
}

func newCluster(t *testing.T) cluster {
	c := cluster{t: t, objects: map[string]object{}, bin: t.TempDir()}
	for _, document := range manifests(t) {
		var o object
		require.NoError(t, json.Unmarshal(document, &o))
		c.objects[o.Kind+"/"+o.Metadata.Name] = o
	}
	image, err := os.ReadFile(root + "/Dockerfile")
	require.NoError(t, err)
	entryPoint := regexp.MustCompile(`(?m)^ENTRYPOINT (.*)$`).FindSubmatch(image)
	require.NotNil(t, entryPoint)
	require.NoError(t, json.Unmarshal(entryPoint[1], &c.entryPoint))
	build := append([]string{"-C", root, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", c.bin}, regexp.MustCompile(`\./cmd/\w+`).FindAllString(string(image), -1)...)
	output, err := exec.CommandContext(t.Context(), "go", build...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return c
}

// start gives each of the container's ports a free one, since pods here share a host.
func (c cluster) start(name string) pod {
	require.Contains(c.t, c.objects, name)
	spec, p := c.objects[name].Spec.Template.Spec.Containers[0], pod{ports: map[string]int{}}
	var env, moves []string
	for _, port := range spec.Ports {
		free, err := servers.FreePort()
		require.NoError(c.t, err)
		p.ports[port.Name], moves = free, append(moves, ":"+strconv.Itoa(port.ContainerPort), ":"+strconv.Itoa(free))
	}
	for _, from := range spec.EnvFrom {
		for variable, value := range c.objects["ConfigMap/"+from.ConfigMapRef.Name].Data {
			env = append(env, variable+"="+value)
		}
	}
	for _, e := range spec.Env {
		if e.Value = strings.NewReplacer(moves...).Replace(e.Value); e.ValueFrom != nil {
			require.Contains(c.t, c.secret, e.ValueFrom.SecretKeyRef.Key)
			e.Value = c.secret[e.ValueFrom.SecretKeyRef.Key]
		}
		env = append(env, e.Name+"="+e.Value)
	}
	if spec.Command == nil {
		spec.Command = c.entryPoint
	}
	line := slices.Concat(spec.Command, spec.Args)
	var err error
	p.Process, err = servers.StartProcess(servers.ProcessConfig{Path: filepath.Join(c.bin, line[0]), Args: line[1:], Env: env, Log: filepath.Join(c.t.TempDir(), "log")})
	require.NoError(c.t, err)
	c.t.Cleanup(p.Kill)
	return p
}

func (p pod) request(ctx context.Context, method, port, path, body, token string) error {
	request, err := http.NewRequestWithContext(ctx, method, fmt.Sprintf("http://127.0.0.1:%d%s", p.ports[port], path), strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Host, request.Close = "pod.example", true // no probe names the host as loopback
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s", path, response.Status)
	}
	return nil
}

// deploy returns once the pod's probes pass.
func (c cluster) deploy(name string) pod {
	p, template := c.start(name), c.objects[name].Spec.Template
	defaults, err := config.Config{}.Resolve()
	require.NoError(c.t, err)
	require.Greater(c.t, time.Duration(template.Spec.TerminationGracePeriodSeconds)*time.Second, defaults.ShutdownTimeout)
	var selector struct{ MatchLabels map[string]string }
	require.NoError(c.t, json.Unmarshal(c.objects[name].Spec.Selector, &selector))
	require.Equal(c.t, template.Metadata.Labels, selector.MatchLabels)

	live, ready := template.Spec.Containers[0].LivenessProbe.HTTPGet, template.Spec.Containers[0].ReadinessProbe.HTTPGet
	require.NoError(c.t, p.WaitReady(c.t.Context(), func(ctx context.Context) error { return p.request(ctx, http.MethodGet, ready.Port, ready.Path, "", "") }))
	require.NoError(c.t, p.request(c.t.Context(), http.MethodGet, live.Port, live.Path, "", ""))
	require.NoError(c.t, p.request(c.t.Context(), http.MethodGet, "admin", "/metrics", "", ""))
	return p
}

func TestContainersRunAsTheManifestsSayAndSettleAnOrder(t *testing.T) {
	t.Parallel()
	c, owner, ctx := newCluster(t), testenv.DatabaseURL(t), t.Context()
	limited, err := url.Parse(owner)
	require.NoError(t, err)
	role := "service_" + limited.Path[1:] // roles belong to the whole server
	limited.User = url.User(role)
	c.secret = map[string]string{"owner-database-url": owner, "database-url": limited.String(), "admin-token": "a-token-of-the-test"}
	settings := c.objects["ConfigMap/tailrace"].Data
	require.Contains(t, settings, "TAILRACE_KAFKA_BROKERS")
	settings["TAILRACE_KAFKA_BROKERS"] = testenv.FakeKafka(t).Addrs[0]

	job, db := c.start("Job/tailrace-migrate"), testenv.Open(t, owner)
	require.NoError(t, job.Wait(ctx))
	grants, err := exec.CommandContext(ctx, filepath.Join(c.bin, "tailrace"), "grants", "publisher", "forwarder", "consumer", "operator", "--to", role).Output()
	require.NoError(t, err)
	testenv.Exec(t, db, fmt.Sprintf(`CREATE ROLE %[1]s LOGIN; GRANT CREATE ON SCHEMA public TO %[1]s; %s`, role, grants))
	workers := c.deploy("Deployment/tailrace-workers")
	require.NoError(t, workers.request(ctx, http.MethodPost, "http", "/orders", `{"productId": "P-001"}`, ""))
	forwarder, dashboard := c.deploy("Deployment/tailrace-forwarder"), c.deploy("Deployment/tailrace-dashboard")
	testenv.Until(t, db, `SELECT status = 'SETTLED' FROM orders`)

	service := c.objects["Service/tailrace-dashboard"].Spec
	labels, err := json.Marshal(c.objects["Deployment/tailrace-dashboard"].Spec.Template.Metadata.Labels)
	require.NoError(t, err)
	require.JSONEq(t, string(labels), string(service.Selector))
	require.NoError(t, dashboard.request(ctx, http.MethodGet, service.Ports[0].TargetPort, "/", "", c.secret["admin-token"]))
	require.ErrorContains(t, dashboard.request(ctx, http.MethodGet, service.Ports[0].TargetPort, "/", "", ""), "401")

	for _, p := range []pod{workers, forwarder, dashboard} {
		p.Signal(syscall.SIGTERM)
		require.NoError(t, p.Wait(ctx))
	}
}
