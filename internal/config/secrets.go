package config

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/millrace/millrace/internal/connector"
)

// Stored is what a hub shows in place of a secret. Sent back, it means "keep the secret that this key has".
const Stored = "${stored}"

// storedForm matches Stored, and ${stored:N} for the secret that the key had in the version N.
var storedForm = regexp.MustCompile(`^\$\{stored(?::([1-9][0-9]{0,9}))?\}$`)

// Versions returns the definitions of a version, or for 0 the present ones.
type Versions func(number int64) (Definitions, error)

// secret is a key whose value is hidden. Within names the mapping that holds it, unless that is the entry itself. Bound
// names the key that says where the secret is sent: when that changes, the secret has to be given again.
type secret struct {
	kind               Kind
	within, key, bound string
}

var secrets = []secret{
	{Locations, "", "url", ""}, {Locations, "", "password", "url"}, {Locations, "", "passphrase", ""},
	{Locations, "", "headers", "url"}, {Locations, "", "signing_key", "url"}, {Channels, "", "mask_key", ""},
	{Channels, "after", "webhook", ""}, {Channels, "after", "command", ""},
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
func (d Definitions) Redacted() Definitions { return d.redacted(Stored) }

// RedactedAs is Redacted for an earlier version, whose secrets may not be the present ones.
func (d Definitions) RedactedAs(version int64) Definitions {
	return d.redacted(fmt.Sprintf("${stored:%d}", version))
}

func (d Definitions) redacted(placeholder string) Definitions {
	out := definitions(clone(d.root))
	for _, s := range secrets {
		for _, name := range out.Names(s.kind) {
			holder, value := s.holder(out, name)
			if value != nil && value.Value != "" && (s.key != "url" || urlWithSecret.MatchString(value.Value)) {
				set(holder, s.key, scalar(placeholder))
			}
		}
	}
	return out
}

// Restored has the secrets of earlier definitions in place of Stored. A password in a URL becomes a key of its own, so
// that the URL can be shown.
func (d Definitions) Restored(versions Versions) (Definitions, error) {
	out := definitions(clone(d.root))
	for _, s := range secrets {
		for _, name := range out.Names(s.kind) {
			if err := s.restore(out, name, versions); err != nil {
				return out, Within(s.kind, name, err)
			}
		}
	}
	return out, nil
}

func (s secret) restore(d Definitions, name string, versions Versions) error {
	holder, value := s.holder(d, name)
	if value == nil {
		return nil
	}
	match := storedForm.FindStringSubmatch(value.Value)
	if match == nil {
		if s.key == "url" {
			movePassword(holder, value)
		}
		return nil
	}
	number, _ := strconv.ParseInt(match[1], 10, 64) // 0 if there is none
	was, err := versions(number)
	if err != nil {
		return err
	}
	before, kept := s.holder(was, name)
	oldAddress, _ := child(before, s.bound)
	newAddress, _ := child(holder, s.bound)
	switch {
	case kept == nil:
		return errors.New("the hub has no " + s.key + " for it. Fix: give one in place of " + value.Value)
	case s.kind == Locations && rerouted(before, holder):
		return errors.New("a stored " + s.key + " is not sent to another agent. Fix: give it again")
	case valueOf(oldAddress) != valueOf(newAddress):
		return errors.New("a stored " + s.key + " is not sent to another " + s.bound + ". Fix: give it again")
	}
	set(holder, s.key, clone(kept))
	return nil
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
