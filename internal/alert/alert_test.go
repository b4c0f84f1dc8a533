package alert

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/scheduler"
)

func alertOf(t *testing.T, c config.Alert) *Alert {
	a, err := New(c)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestConditions(t *testing.T) {
	jobs := []Job{
		{Name: "late", Channel: "c", Lag: time.Hour},
		{Name: "once", Status: scheduler.Status{State: scheduler.Alerting, Failures: 1}},
		{Name: "down", Status: scheduler.Status{State: scheduler.Retrying, Failures: 3}},
		{Name: "tried again", Status: scheduler.Status{State: scheduler.Retrying, Failures: 1}, Alarming: true},
		{Name: "mended", Status: scheduler.Status{State: scheduler.Running}, Alarming: true},
		{Name: "held", Status: scheduler.Status{State: scheduler.Suspended, Failures: 3}},
		{Name: "overdue", Status: scheduler.Status{Missed: true}},
		{Name: "unequal", Compares: true, Differs: true},
		{Name: "broken", Compares: true, Status: scheduler.Status{State: scheduler.Error}},
		{Name: "source", Captures: true, SourceRoom: 0.1, RouterRoom: 1, Held: 2e9},
		{Name: "router", Captures: true, SourceRoom: 1, RouterRoom: 0.1},
	}
	for want, c := range map[string]config.Alert{
		"stopped down, stopped tried again, missed overdue, compare unequal, stopped broken": {},
		"compare unequal, compare broken": {Compare: "true"},
		"lag late": {
			Lag:      "1m",
			Stopped:  "true",
			Channels: []string{"c"},
		},
		"log_headroom source, log_headroom router": {LogHeadroom: "20%"},
		"log_held source":                          {LogHeld: "1GB", Disk: "5%"},
		"disk ":                                    {Disk: "2GB"},
		"node_down a, node_down b":                 {NodeDown: "true"},
	} {
		c.Heartbeat = "http://beat.invalid"
		var got []string
		a := alertOf(t, c)
		snapshot := Snapshot{Jobs: jobs, Disk: Disk{Free: 1e9, Size: 1e10}, LostNodes: []string{"a", "b"}}
		for _, alarm := range a.Alarms(snapshot) {
			got = append(got, string(alarm.Condition)+" "+alarm.Job+alarm.Node)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for _, c := range []config.Alert{
		{},
		{Webhook: "hush"},
		{Slack: "http://a.invalid", Lag: "60"},
		{Slack: "http://a.invalid", Disk: "1,5GB"},
		{Email: config.Email{To: []string{"a@b.invalid"}}},
	} {
		if _, err := New(c); err == nil || strings.Contains(err.Error(), "hush") {
			t.Error(c, err)
		}
	}
}

var notice = Notice{Status: "firing", Alarm: Alarm{Message: "é <!channel>\r\nBcc: x@b.invalid\r\n.\r\nend"}}

func TestSlack(t *testing.T) {
	var got []byte
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		got, _ = io.ReadAll(r.Body)
	}))
	sink := alertOf(t, config.Alert{Slack: server.URL + "/hush"}).Sinks["slack"]
	if err := sink(t.Context(), notice); err != nil || !strings.Contains(string(got), `lt;!channel`) {
		t.Fatal(err, string(got))
	}
	server.Close()
	if err := sink(t.Context(), notice); err == nil || strings.Contains(err.Error(), "hush") {
		t.Fatal(err)
	}
}

// mailbox is a session of an SMTP server.
type mailbox struct {
	known bool
	to    []string
	text  []byte
}

func (*mailbox) Reset()                   {}
func (*mailbox) Logout() error            { return nil }
func (*mailbox) AuthMechanisms() []string { return []string{sasl.Plain} }

func (m *mailbox) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error { m.known = user+password == "uhush"; return nil }),
		nil
}

func (m *mailbox) Mail(string, *smtp.MailOptions) error {
	if !m.known {
		return errors.New("unknown")
	}
	return nil
}

func (m *mailbox) Rcpt(to string, _ *smtp.RcptOptions) error { m.to = append(m.to, to); return nil }
func (m *mailbox) Data(r io.Reader) (err error)              { m.text, err = io.ReadAll(r); return err }

func TestEmail(t *testing.T) {
	box := new(mailbox)
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return box, nil }))
	server.AllowInsecureAuth = true
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Close() }()
	settings := config.Email{
		To:       []string{"Ann <a@b.invalid>", "c@b.invalid"},
		From:     "hub@b.invalid",
		Server:   listener.Addr().String(),
		User:     "u",
		Password: "hush",
	}
	if err := alertOf(t, config.Alert{Email: settings}).Sinks["email"](t.Context(), notice); err != nil {
		t.Fatal(err)
	}
	message, err := mail.ReadMessage(strings.NewReader(string(box.text)))
	if err != nil {
		t.Fatal(err)
	}
	if len(box.to) != 2 || message.Header.Get("Bcc") != "" ||
		!strings.Contains(message.Header.Get("Subject"), "FIRING") ||
		!strings.Contains(string(box.text), "\r\nend\r\n") {
		t.Fatal(err, box.to, string(box.text))
	}
}

func TestASinkHearsOfAnAlarmOnce(t *testing.T) {
	alerts := map[string]*Alert{"pager": alertOf(t, config.Alert{NodeDown: "true", Webhook: "http://a.invalid"})}
	var known map[string]tracked
	for round, step := range []struct {
		lost      []string
		reachable bool
		want      string
	}{
		{[]string{"a"}, false, "firing since 0"},
		{[]string{"a"}, true, "firing since 0"},
		{[]string{"a"}, true, ""},
		{nil, false, "resolved since 0"},
		{nil, true, "resolved since 0"},
		{nil, true, ""},
		{[]string{"a"}, true, "firing since 6"},
	} {
		sent := ""
		known = evaluate("default", alerts, Snapshot{LostNodes: step.lost}, known, time.Unix(int64(round), 0))
		for key, alarm := range known {
			for _, sink := range alarm.untold(alerts[alarm.Alert]) {
				n := alarm.notice()
				sent += fmt.Sprint(n.Status, " since ", n.Since.Unix())
				if step.reachable {
					alarm = alarm.toldTo(sink, n)
				}
			}
			known[key] = alarm
		}
		if sent != step.want {
			t.Errorf("round %d sent %q, not %q", round, sent, step.want)
		}
	}
}
