package config

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/millrace/millrace/internal/connector"
)

// Stored is what a hub shows in place of a secret. Sent back, it means "keep the secret that this key has".
const Stored = "${stored}"

// secret is a key whose value is hidden. Within names the mapping that holds it, unless that is the entry itself. Bound
// names the key that says where the secret is sent: when that changes, the secret has to be given again.
type secret struct {
	kind               Kind
	within, key, bound string
}

var secrets = []secret{
	{Locations, "", "url", ""}, {Locations, "", "password", "url"}, {Locations, "", "passphrase", ""},
	{Locations, "", "headers", "url"}, {Locations, "", "signing_key", "url"}, {Channels, "", "mask_key", ""},
	{Alerts, "", "webhook", ""},
	{Alerts, "", "slack", ""},
	{Alerts, "", "heartbeat", ""},
	{Alerts, "email", "password", "server"},
}

// IsSecret reports whether a path in an entry, such as email.password, always holds a secret.
func IsSecret(path string) bool {
	return path != "url" && slices.ContainsFunc(secrets, func(s secret) bool {
		return path == strings.TrimPrefix(s.within+"."+s.key, ".")
	})
}

// holder returns the mapping that has the secret, and its value or nil.
func (s secret) holder(d Definitions, name string) (holder, value *yaml.Node) {
	holder, _ = d.entry(s.kind, name)
	if s.within != "" {
		holder, _ = child(holder, s.within)
	}
	value, _ = child(holder, s.key)
	return holder, value
}

// urlWithSecret matches a URL that may have a secret in it.
var urlWithSecret = regexp.MustCompile(`(?is)://[^/]*:.*@|[?&;][^=&]*(pass|secret|token|sig|%)[^=&]*=|` +
	`^https?:[^#]*\?|[?&]catalog=[^&]*(\?|%3F|%40|%3A[^&]*@)|` +
	`^odbc:.*(pwd|pass|secret|token|key|auth)`)

// Redacted has Stored in place of each secret.
func (d Definitions) Redacted() Definitions {
	out := definitions(clone(d.root))
	for _, s := range secrets {
		for _, name := range out.Names(s.kind) {
			holder, value := s.holder(out, name)
			if value != nil && value.Value != "" && (s.key != "url" || urlWithSecret.MatchString(value.Value)) {
				set(holder, s.key, scalar(Stored))
			}
		}
	}
	return out
}

// Restored has the secrets of earlier definitions in place of Stored. A password in a URL becomes a key of its own, so
// that the URL can be shown.
func (d Definitions) Restored(was Definitions) (Definitions, error) {
	out := definitions(clone(d.root))
	for _, s := range secrets {
		for _, name := range out.Names(s.kind) {
			holder, value := s.holder(out, name)
			if value != nil && value.Value == Stored {
				before, kept := s.holder(was, name)
				a, _ := child(before, s.bound)
				b, _ := child(holder, s.bound)
				if kept == nil {
					return out, Within(s.kind, name,
						errors.New("the hub has no "+s.key+" for it. Fix: give one in place of "+Stored))
				}
				if s.kind == Locations && rerouted(before, holder) {
					return out, Within(s.kind, name,
						errors.New("a stored "+s.key+" is not sent to another agent. Fix: give it again"))
				}
				if valueOf(a) != valueOf(b) {
					return out, Within(s.kind, name,
						errors.New("a stored "+s.key+" is not sent to another "+s.bound+". Fix: give it again"))
				}
				set(holder, s.key, clone(kept))
			} else if value != nil && s.key == "url" {
				movePassword(holder, value)
			}
		}
	}
	return out, nil
}

func rerouted(was, now *yaml.Node) bool {
	a, _ := child(was, "agent")
	b, _ := child(now, "agent")
	return valueOf(a) != valueOf(b)
}

func movePassword(location, address *yaml.Node) {
	_, bare := connector.CutStore(address.Value)
	u, err := url.Parse(bare)
	own, _ := child(location, "password")
	if err != nil || own != nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") || strings.Contains(bare, "${") {
		return
	}
	if password, _ := u.User.Password(); password != "" && !strings.Contains(password, "${") {
		u.User = url.User(u.User.Username())
		address.Value = strings.TrimSuffix(address.Value, bare) + u.String()
		set(location, "password", scalar(password))
	}
}
