package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/queryapi"
	"github.com/millrace/millrace/internal/testenv"
)

// asker runs one of tpchQueries, and returns when it has all rows.
type asker func(sql string) ([][]any, error)

// serve runs a server until the end of the scope. If it ends sooner, so does the benchmark.
func (b *bench) serve(c *exec.Cmd) {
	var out bytes.Buffer
	var due atomic.Bool
	c.Stdout, c.Stderr = &out, &out
	b.must(c.Start())
	gone := make(chan struct{})
	b.Cleanup(func() {
		due.Store(true)
		_ = c.Process.Kill()
		<-gone
	})
	go func() {
		err := c.Wait()
		close(gone)
		if !due.Load() {
			b.Fatalf("%s: %v\n%s", filepath.Base(c.Path), err, out.Bytes()[max(0, out.Len()-4000):])
		}
	}()
}

// request reads an answer in JSON, whose numbers keep their digits.
func request(method, url, body string, header http.Header, into any) error {
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	r.Header = header
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	reader := json.NewDecoder(bytes.NewReader(text))
	reader.UseNumber()
	if err == nil && (response.StatusCode >= http.StatusMultipleChoices || reader.Decode(into) != nil) {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, text[max(0, len(text)-1000):])
	}
	return err
}

// queryHub is a running hub, with a token.
type queryHub struct {
	*bench
	address, token string
}

func (b *bench) queryHub(definitions string, flags ...string) queryHub {
	h := queryHub{bench: b, address: b.freeAddress()}
	dir := b.folder()
	file := filepath.Join(dir, "millrace.yaml")
	b.must(os.WriteFile(file, []byte(definitions), 0o600))
	c := exec.Command(b.binary(), "hub", "--config", file, "--state", dir, "--listen", h.address)
	c.Args = append(c.Args, flags...)
	c.Env = append(os.Environ(), "MILLRACE_ADMIN_PASSWORD="+testenv.Password)
	b.serve(c)
	var issued struct{ Token string }
	testenv.Eventually(b, func() error {
		return h.post("Basic "+base64.StdEncoding.EncodeToString([]byte("admin:"+testenv.Password)), "tokens",
			`{"name": "bench"}`, &issued)
	})
	h.token = issued.Token
	return h
}

func (h queryHub) post(authorization, route, body string, into any) error {
	return request(http.MethodPost, "http://"+h.address+"/api/v1/"+route, body,
		http.Header{"Authorization": {authorization}, "Content-Type": {"application/json"}}, into)
}

// ask checks that a cache was used only if that is meant.
func (h queryHub) ask(question queryapi.Question, cached bool) ([][]any, error) {
	var answer struct {
		Rows   [][]any
		Caches []any
	}
	body, _ := json.Marshal(question) // it has plain fields
	err := h.post("Bearer "+h.token, "hubs/default/query", string(body), &answer)
	if err == nil && cached != (answer.Caches != nil) {
		err = fmt.Errorf("the caches in use are %v", answer.Caches)
	}
	return answer.Rows, err
}

func milliseconds(since time.Time) float64 { return time.Since(since).Seconds() * 1000 }

// delegated looks rows up by key, in turn at a hub and at another that has it as a location. The first round is to warm
// up.
func delegated(b *bench) {
	const lookups = 500
	source := b.database()
	rows := scaled(100_000)
	random := rand.New(rand.NewPCG(1, 2))
	source.Exec(createEvents + fmt.Sprintf(insertEvents, rows) + "ANALYZE")
	near := b.queryHub(fmt.Sprintf("locations: {s: {url: %q}}", source.URL))
	far := b.queryHub(fmt.Sprintf(`locations: {a: {url: "millrace://token@%s/default", password: %q}}`, near.address,
		near.token))
	for round := range 1 + *rounds {
		times := results{samples: map[string][]sample{}}
		look := func(name string, h queryHub, table string) {
			id := 1 + random.IntN(rows)
			start := time.Now()
			sql := fmt.Sprintf("SELECT id, account, amount, note FROM %s WHERE id = %d", table, id)
			found, err := h.ask(queryapi.Question{SQL: sql}, false)
			b.must(err)
			times.samples[name] = append(times.samples[name], sample{value: milliseconds(start)})
			if len(found) != 1 || fmt.Sprint(found[0][0]) != strconv.Itoa(id) {
				b.Fatalf("%s has %v for the key %d", name, found, id)
			}
		}
		for range lookups {
			look("direct", near, "s.public.events")
			look("delegated", far, `a."s.public".events`)
		}
		direct := times.median("direct", valueOf)
		through := times.median("delegated", valueOf)
		if round > 0 {
			b.results.add("direct", "ms", sample{value: direct})
			b.results.add("delegated", "ms", sample{value: through})
			b.results.add("added", "ms", sample{value: through - direct})
		}
	}
}
