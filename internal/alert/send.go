package alert

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/http"
	"net/mail"
	"net/smtp"
	"net/url"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/webhook"
)

// Notice is what a webhook gets.
type Notice struct {
	Status string `json:"status"` // firing, resolved or test
	Alarm
}

func (n Notice) line() string {
	return fmt.Sprintf("[%s] Millrace %s/%s: %s", strings.ToUpper(n.Status), n.Hub, n.Alert, n.Message)
}

// Sink notifies somebody. Its errors quote no URL, as that is a secret.
type Sink func(context.Context, Notice) error

const timeout = 10 * time.Second

func (a *Alert) addSinks(c config.Alert) error {
	for key, address := range map[string]string{"webhook": c.Webhook, "slack": c.Slack, "heartbeat": c.Heartbeat} {
		u, err := url.Parse(address)
		valid := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
		if address != "" && !valid {
			return fmt.Errorf("its %s is no http:// or https:// URL", key)
		}
	}
	if c.Webhook != "" {
		a.Sinks["webhook"] = func(ctx context.Context, n Notice) error {
			return webhook.Call(ctx, timeout, http.MethodPost, c.Webhook, n)
		}
	}
	if c.Slack != "" {
		// Slack takes <…> for a link or a mention.
		escape := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace
		a.Sinks["slack"] = func(ctx context.Context, n Notice) error {
			return webhook.Call(ctx, timeout, http.MethodPost, c.Slack, map[string]string{"text": escape(n.line())})
		}
	}
	e := c.Email
	if len(e.To) == 0 && e.From+e.Server+e.User+e.Password == "" {
		return nil
	}
	addresses, err := mail.ParseAddressList(strings.Join(append([]string{e.From}, e.To...), ","))
	if _, _, failed := net.SplitHostPort(e.Server); err != nil || failed != nil || e.From == "" || len(addresses) < 2 {
		return errors.New("its email needs addresses in to and from, and a server as host:port")
	}
	a.Sinks["email"] = func(ctx context.Context, n Notice) error {
		return sendMail(ctx, e, addresses[0], addresses[1:], n)
	}
	return nil
}

// receivers returns the sinks, and as one more the heartbeat, which fetches its URL whatever the notice.
func (a *Alert) receivers() map[string]Sink {
	all := maps.Clone(a.Sinks)
	if a.heartbeat != "" {
		all[heartbeatKey] = func(ctx context.Context, _ Notice) error {
			return webhook.Call(ctx, timeout, http.MethodGet, a.heartbeat, nil)
		}
	}
	return all
}

func sendMail(ctx context.Context, e config.Email, from *mail.Address, to []*mail.Address, n Notice) error {
	host, port, _ := net.SplitHostPort(e.Server)
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", e.Server)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	secure := &tls.Config{ServerName: host}
	_ = conn.SetDeadline(time.Now().Add(timeout))
	if port == "465" {
		conn = tls.Client(conn, secure)
	}
	c, err := smtp.NewClient(conn, host)
	if err != nil {
		return err
	}
	if offered, _ := c.Extension("STARTTLS"); offered {
		err = c.StartTLS(secure)
	}
	if err == nil && e.User != "" {
		// PlainAuth refuses to send the password in the clear to another machine.
		err = c.Auth(smtp.PlainAuth("", e.User, e.Password, host))
	}
	if err == nil {
		err = c.Mail(from.Address)
	}
	var names []string
	for i := 0; i < len(to) && err == nil; i++ {
		names = append(names, to[i].String())
		err = c.Rcpt(to[i].Address)
	}
	if err != nil {
		return err
	}
	w, err := c.Data()
	if err != nil {
		return err
	}
	subject := []rune(strings.Join(strings.Fields(n.line()), " "))
	_, err = fmt.Fprintf(w, "From: %s\r\nTo: %s\r\nDate: %s\r\nSubject: %s\r\nMIME-Version: 1.0\r\n"+
		"Content-Type: text/plain; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n",
		from, strings.Join(names, ", "), time.Now().Format(time.RFC1123Z),
		mime.QEncoding.Encode("utf-8", string(subject[:min(len(subject), 100)])))
	body := quotedprintable.NewWriter(w)
	_, failed := fmt.Fprintf(body, "%s\n\nSince %s\n", n.line(), n.Since.Format(time.RFC3339))
	return errors.Join(err, failed, body.Close(), w.Close())
}
