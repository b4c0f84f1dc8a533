package kafka

import (
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace/millrace/internal/change"
)

func TestGoldenPosition(t *testing.T) {
	golden, err := os.ReadFile("testdata/position-1.json")
	s, p := &source{cluster: &cluster{id: "one"}}, change.Position{Token: strings.TrimSpace(string(golden))}
	m := moment{topics: map[string]kmsg.MetadataResponseTopic{"shop.t": {TopicID: [16]byte{1}}}, ends: offsets{"shop.t": {9, 9}}}
	at, failed := s.resume(p, m)
	if err != nil || failed != nil || at.at("shop.t", 1) != 7 || s.position(m, at, 0) != p {
		t.Fatal(at, err, failed)
	}
}

func FuzzMessage(f *testing.F) {
	f.Add(`{"id":1}`, `{"op":"u","before":{"id":1},"after":{"id":1,"v":"__debezium_unavailable_value"}}`)
	f.Add(`{"schema":null,"payload":null}`, `{"schema":{"fields":[{"field":"after","fields":[{"field":"n","type":"struct","name":"`+variableDecimal+`"},`+
		`{"field":"d","type":"int32","name":"io.debezium.time.Date"}]}]},"payload":{"op":"c","after":{"n":{"scale":2,"value":"AQ=="},"d":1}}}`)
	f.Fuzz(func(t *testing.T, key, value string) {
		var d decoder
		m, err := d.parse(&kgo.Record{Key: []byte(key), Value: []byte(value)})
		if err != nil {
			return
		} else if def, err := m.table(); def != nil && err == nil {
			if b := (&change.Batch{Table: def}); d.add(b, m, change.Row{}, 1, false) == nil && m.op == "c" && b.Len() != 1 {
				t.Fatal("the row is lost")
			}
		}
	})
}
