package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/millrace/millrace/internal/testenv"
)

func TestStatusWithoutAHub(t *testing.T) {
	p := shared(t, "postgres", twoTables)
	p.start("status").exits(2, "has no sync")
	p.start("sync --name kept-one").exits(0, "max_slot_wal_keep_size", "replication slot millrace_kept_one_",
		"run: millrace drop --name kept-one --state ")
	if again := p.start("sync --name kept-one").exits(0).stderr.String(); strings.Contains(again, "max_slot") {
		t.Error(again)
	}
	p.start("check --name kept-one").exits(0, "max_slot_wal_keep_size")
	p.start("status --name kept-one").exits(0, `"running": false`, `"name": "public.u"`, `"state": "copied"`)

	address := freeAddress(t)
	follower := p.start("sync --follow --name kept-one --log-format json --metrics-listen " + address).says("caught up")
	p.source.Exec("INSERT INTO t VALUES (2, 'b'), (3, 'c')")
	p.start("status --name kept-one").exits(0, `"running": true`, `"lag_seconds"`)
	p.same()
	for _, metric := range []string{
		`millrace_sync_rows_total{name="kept-one",op="insert"} 2`, `millrace_sync_lag_seconds{name="kept-one"} 0`,
		`millrace_source_log_bytes{name="kept-one"}`,
	} {
		follower.eventually(func() error { return pageHas("http://"+address+"/metrics", metric) })
	}

	onSource := func(command ...string) *process { return p.launch(command[0], append(command, p.source.URL)) }
	slot := p.source.Text("SELECT slot_name" + slots)
	onSource("status").exits(0, slot, "slot, publication", "being read", p.target.Name)
	onSource("drop", "--slot", slot).exits(2, "is reading")
	for line := range strings.Lines(follower.interrupt().exits(0, "millrace drop").stderr.String()) {
		var entry struct {
			Time       time.Time
			Level, Msg string
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time.Year() < 2026 || entry.Msg == "" {
			t.Error(line, err)
		}
	}
	p.source.Await("SELECT active"+slots, "f")
	onSource("drop", "--slot", "millrace_none").exits(2, "no slot")
	onSource("drop", "--slot", slot).exits(0, "Removed replication slot "+slot, "Removed publication")
	p.leftNothing()
	afterDrop := p.start("sync --name kept-one").exits(3, "was dropped").stderr.String()
	if strings.Contains(afterDrop, "keeps its log") {
		t.Error(afterDrop)
	}
}

func pageHas(url, text string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	if err == nil && !strings.Contains(string(page), text) {
		err = fmt.Errorf("no %s in %s", text, page)
	}
	return err
}

func TestFollowWaitsForServersAtItsStart(t *testing.T) {
	p := shared(t, "postgres", twoTables)
	link, err := p.source.Server.Proxy()
	must(t, err)
	t.Cleanup(link.Cut)
	far := newPair(t, p.source.Via(link.Route(p.source.URL)), p.target.Via(link.Route(p.target.URL)))
	link.Cut()
	far.start("sync --follow").exits(3)
	must(t, link.Mend())
	far.sync()
	link.Cut()
	follower := far.start("sync --follow").says("retry_in")
	p.source.Exec("DELETE FROM t")
	must(t, link.Mend())
	follower.says("caught up")
	p.same()
}

func TestAfterACycle(t *testing.T) {
	p := shared(t, "postgres", twoTables)
	h := startHub(t)
	url, got := receiver(t)
	calls, open := filepath.Join(t.TempDir(), "calls"), filepath.Join(t.TempDir(), "open")
	command := fmt.Sprintf(`after: {command: 'test -e %s && echo $MILLRACE_TARGET >> %s'}`, open, calls)
	file := h.file(channelTo("c", command, p.source, p.target))
	h.do("apply "+file).exits(2, "define it in the hub's --config")

	sync := func(status int, want string) {
		t.Helper()
		p.launch("sync", []string{"sync", "--config", file, "c", "--state", p.state}).exits(status)
		if text, _ := os.ReadFile(calls); string(text) != want {
			t.Fatalf("the command has written %q, not %q", text, want)
		}
	}
	sync(3, "")
	must(t, os.WriteFile(open, nil, 0o600))
	sync(0, "c0\n") // for the rows of the run before
	sync(0, "c0\n")
	p.source.Exec("TRUNCATE u")
	sync(0, "c0\nc0\n")

	other := testenv.New(t, "sqlite")
	h.apply(channelTo("d", "integrate: {schedule: on-demand}\nafter: {webhook: "+url+"/hush}", p.source, other))
	h.do("job run d.integrate.d0 --wait").exits(0)
	hears(t, got, `"channel":"d"`, `"target":"d0"`, `"copied":1`)
	h.do("job run d.integrate.d0 --wait").exits(0)
	p.source.Exec("UPDATE t SET v = 'b'")
	h.awaitJob("d.integrate.d0", func(j hubJob) bool { return j.Backlog > 0 })
	h.do("job run d.integrate.d0 --wait").exits(0)
	hears(t, got, `"updated":1`)
	if notices := got.String(); strings.Count(notices, "\n") != 2 {
		t.Error(notices)
	}
	h.answers("channels/d", "webhook:${stored}", "no hush")
}

// No Kubernetes runs here. The hub is started as the rendered pod would start it, but for its paths and ports.
func TestHelmChart(t *testing.T) {
	t.Parallel()
	testenv.NeedsServer(t)
	helm := testenv.Tool("helm/bin/helm")
	if _, err := os.Stat(helm); err != nil && os.Getenv("CI") == "" {
		t.Skip("Helm is missing; scripts/test installs it")
	}
	const chart, basics = "../../deploy/helm/millrace", "--set=image=millrace:1,secret=hub,config=locations: null"
	if out, err := exec.Command(helm, "template", chart, basics, "--set=replicas=2").CombinedOutput(); err == nil {
		t.Errorf("two hubs without a log store: %s", out)
	}
	cluster := "--set=replicas=3,logStore=" + t.TempDir() + ",repository=" + testenv.New(t, "postgres").URL
	for _, values := range []string{"--set=replicas=1", cluster} {
		if out, err := exec.Command(helm, "lint", "--strict", chart, basics, values).CombinedOutput(); err != nil {
			t.Fatal(err, string(out))
		}
		rendered, err := exec.Command(helm, "template", chart, basics, values, "--show-only=templates/hub.yaml").
			Output()
		must(t, err)
		var set struct {
			Spec struct {
				Template struct {
					Spec struct{ Containers []container }
				}
			}
		}
		must(t, yaml.Unmarshal(rendered, &set))
		set.Spec.Template.Spec.Containers[0].try(t)
	}
}

type container struct {
	Args           []string
	Env            []struct{ Name, Value string }
	ReadinessProbe struct {
		HTTPGet struct{ Path string } `yaml:"httpGet"`
	} `yaml:"readinessProbe"`
	Lifecycle struct {
		PreStop struct{ Exec struct{ Command []string } } `yaml:"preStop"`
	}
}

// try starts a container's hub twice, as a pod that has been drained has to be ready when it comes back.
func (c container) try(t *testing.T) {
	root, address := t.TempDir(), freeAddress(t)
	for name, text := range map[string]string{
		"secrets/admin-password": testenv.Password + "\n",
		"secrets/secret-key":     strings.Repeat("ab", 32) + "\n",
		"config/millrace.yaml":   "locations: {}",
	} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700),
			os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	here := strings.NewReplacer("/etc/millrace", root, "/var/lib/millrace", root, "=:4340", "="+address,
		"=:4341", "="+freeAddress(t), "$(POD_NAME)", "hub-0")
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), program)
		for _, arg := range args {
			cmd.Args = append(cmd.Args, here.Replace(arg))
		}
		cmd.Env = os.Environ()
		for _, variable := range c.Env {
			cmd.Env = append(cmd.Env, variable.Name+"="+here.Replace(variable.Value))
		}
		cmd.Env = append(cmd.Env, "POD_NAME=hub-0", "MILLRACE_HUB=http://"+address)
		return cmd
	}
	for range 2 {
		hub := command("millrace", c.Args...)
		must(t, hub.Start())
		testenv.Eventually(t, func() error { return command("millrace", "ping").Run() })
		must(t, pageHas("http://"+address+c.ReadinessProbe.HTTPGet.Path, ""), command("millrace", "status").Run())
		if drain := c.Lifecycle.PreStop.Exec.Command; drain != nil {
			must(t, command(drain[0], drain[1:]...).Run())
			if command("millrace", "ping").Run() == nil {
				t.Error("the node was not drained")
			}
		}
		must(t, hub.Process.Signal(os.Interrupt), hub.Wait())
	}
}
