package main

import (
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/millrace/millrace/internal/queryapi"
)

func (t tpch) locations() string {
	return fmt.Sprintf("locations: {sales: {url: %q}, parties: {url: %q}}\n", t.sales.URL, t.parties.URL)
}

// federate starts a hub that reads the sources. With plain, it reads each table whole.
func (b *bench) federate(t tpch, plain bool) asker {
	h := b.queryHub(t.locations(), "--query-timeout", timeout.String())
	return func(sql string) ([][]any, error) {
		return h.ask(queryapi.Question{SQL: t.inFull(sql), Plain: plain}, false)
	}
}

// federateCached starts a hub where each table has a cached view of its name, and the queries read those.
func (b *bench) federateCached(t tpch, mode string) asker {
	definitions := t.locations() + "views:\n"
	for _, table := range tpchTables {
		definitions += fmt.Sprintf("  %s: {query: %q, cache: {mode: %s, ttl: 1h}}\n", table,
			t.inFull("SELECT * FROM @"+table), mode)
	}
	var flags []string
	if mode == "partial" { // the limit would hold for the load of a full cache too
		flags = []string{"--query-timeout", timeout.String()}
	}
	h := b.queryHub(definitions, flags...)
	if mode == "full" {
		start := time.Now()
		for _, table := range tpchTables {
			b.must(h.post("Bearer "+h.token, "hubs/default/caches/"+table+"/load", "", new(any)))
		}
		log.Printf("the full caches took %.1f s to load", time.Since(start).Seconds())
	}
	return func(sql string) ([][]any, error) {
		return h.ask(queryapi.Question{SQL: marked.ReplaceAllString(sql, "$1")}, true)
	}
}

// sameCell allows for Trino's averages, which it rounds to the two places of their columns.
func sameCell(a, b any) bool {
	x, errX := strconv.ParseFloat(fmt.Sprint(a), 64)
	y, errY := strconv.ParseFloat(fmt.Sprint(b), 64)
	return a == b || errX == nil && errY == nil && math.Abs(x-y) <= 0.005+1e-12*math.Abs(x)
}

func sameRow(a, b []any) bool { return slices.EqualFunc(a, b, sameCell) }

// queryRace has what the contenders of the federated workload have answered, and how fast.
type queryRace struct {
	*bench
	queries []tpchQuery
	// answers has the first answer to each query.
	answers map[string][][]any
	// times has each contender's timed rounds.
	times map[string]*results
	// timedOut has the pairs of a contender and a query that are not tried again.
	timedOut map[[2]string]bool
}

// federated runs one contender at a time. Each first has the same rounds to warm up in, and each answer must equal the
// first contender's.
func federated(b *bench) {
	t := b.tpch()
	r := queryRace{
		bench:    b,
		answers:  map[string][][]any{},
		times:    map[string]*results{},
		timedOut: map[[2]string]bool{},
	}
	r.queries = slices.DeleteFunc(slices.Clone(tpchQueries), func(q tpchQuery) bool {
		return !chosen(*queries, q.name)
	})
	for _, c := range []struct {
		name  string
		start func() asker
	}{
		{"trino", func() asker { return b.trino(t) }},
		{"millrace", func() asker { return b.federate(t, false) }},
		{"no-push-down", func() asker { return b.federate(t, true) }},
		{"full-cache", func() asker { return b.federateCached(t, "full") }},
		{"partial-cache", func() asker { return b.federateCached(t, "partial") }},
	} {
		if chosen(*with, c.name) {
			b.scope(func() { r.compete(c.name, c.start()) })
		}
	}
	b.must(r.print(os.Stdout, b.results.names))
}

func (r queryRace) compete(contender string, ask asker) {
	round := func(into *results) {
		for _, q := range r.queries {
			into.add(q.name, "ms", sample{value: r.measure(contender, ask, q)})
		}
	}
	for range *warmUps {
		round(&results{workload: contender + " warming up"})
	}
	r.times[contender] = &results{workload: contender}
	for range *rounds {
		r.results.add(contender, "s", r.timed(func() sample {
			round(r.times[contender])
			return sample{}
		}))
	}
}

// measure returns the milliseconds that a query takes. One that has timed out counts as taking the limit.
func (r queryRace) measure(contender string, ask asker, q tpchQuery) float64 {
	limit := timeout.Seconds() * 1000
	pair := [2]string{contender, q.name}
	if r.timedOut[pair] {
		return limit
	}
	start := time.Now()
	rows, err := ask(q.sql)
	took := milliseconds(start)
	want, known := r.answers[q.name]
	switch {
	case err != nil && took >= limit:
		log.Printf("%s has timed out on %s: %v", contender, q.name, err)
		r.timedOut[pair] = true
		return limit
	case err != nil:
		r.Fatalf("%s fails on %s: %v", contender, q.name, err)
	case len(rows) == 0:
		r.Fatalf("%s has no rows for %s. Fix: raise -scale, or leave it out of -queries", contender, q.name)
	case known && !slices.EqualFunc(rows, want, sameRow):
		r.Fatalf("%s has other rows for %s\nfirst: %v\nnow:   %v", contender, q.name, want, rows)
	case !known:
		r.answers[q.name] = rows
	}
	return took
}

// rivals has the contenders that each is to be no slower than.
var rivals = map[string][]string{
	"millrace": {"trino", "no-push-down"}, "full-cache": {"millrace"}, "partial-cache": {"millrace"},
}

// print shows each query's medians, and the geometric mean of how many times as fast they are as the first contender's.
func (r queryRace) print(out io.Writer, contenders []string) error {
	median := func(contender string, q tpchQuery) float64 { return r.times[contender].median(q.name, valueOf) }
	text := "\nmedian, ms"
	for _, name := range contenders {
		text += "\t" + name
	}
	logs := make([]float64, len(contenders))
	for _, q := range r.queries {
		text += "\n" + q.name
		var misses string
		for i, name := range contenders {
			logs[i] += math.Log(median(contenders[0], q) / median(name, q))
			text += "\t"
			if r.timedOut[[2]string{name, q.name}] {
				text += "over "
			}
			text += fmt.Sprintf("%.1f", median(name, q))
			for _, rival := range rivals[name] {
				if r.times[rival] != nil && median(name, q) > median(rival, q) {
					misses += fmt.Sprintf("%s is slower than %s. ", name, rival)
				}
			}
		}
		text += "\t" + misses
	}
	text += "\ntimes as fast"
	for _, sum := range logs {
		text += fmt.Sprintf("\t%.2f", math.Exp(sum/float64(len(r.queries))))
	}
	w := tabwriter.NewWriter(out, 10, 0, 2, ' ', 0)
	_, _ = io.WriteString(w, text+"\tin the geometric mean\n") // Flush fails too
	return w.Flush()
}
