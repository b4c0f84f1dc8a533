package cli

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
)

// tellOfSlots says what a run has left in its sources, and how to remove that.
func (a *app) tellOfSlots(c *cobra.Command, slots []string) {
	if len(slots) == 0 {
		return
	}
	words := []string{"millrace", "drop"}
	for _, name := range []string{"config", "from", "to", "name", "state"} {
		if c.Flags().Changed(name) {
			words = append(words, "--"+name, c.Flag(name).Value.String())
		}
	}
	for _, arg := range c.Flags().Args() {
		words = append(words, withoutSecrets(arg))
	}
	a.console.log.Info(fmt.Sprintf("the source keeps its log for the next run, in the replication %s %s",
		english.PluralWord(len(slots), "slot", ""), english.WordSeries(slots, "and")))
	a.console.log.Info("if there will be none, run: " + strings.Join(lists.Map(words, shellWord), " "))
}

// addressOption matches an option that says where a server is, or how to trust it, and that holds no secret.
var addressOption = regexp.MustCompile(`^(host|hostaddr|port|user|dbname|service|socket|primary|catalog|` +
	`sslmode|sslrootcert|sslcert|sslkey|ssl_mode|ssl_ca)=([\w.,:/-]|%2[Ff]|%3[Aa])*$`)

// withoutSecrets keeps as much of a location as leads to the same place.
func withoutSecrets(location string) string {
	bare := withoutPasswordOrOptions(location)
	_, query, _ := strings.Cut(location, "?")
	options := slices.DeleteFunc(strings.Split(query, "&"), func(o string) bool {
		return !addressOption.MatchString(o)
	})
	mayBeInPassword := strings.Contains(bare, "…") || strings.Contains(query, "@")
	if len(options) == 0 || mayBeInPassword {
		return bare
	}
	return bare + "?" + strings.Join(options, "&")
}

// withoutPasswordOrOptions keeps the user of a URL, so that the command still works where the password is in a file.
func withoutPasswordOrOptions(location string) string {
	u, err := url.Parse(location)
	if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		bare, _, _ := strings.Cut(problem.WithoutSecrets(location), "?")
		return bare
	}
	u.RawQuery, u.Fragment = "", ""
	if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	if u.Scheme == "http" || u.Scheme == "https" { // whose path may be a secret
		return u.Scheme + "://" + u.Host + "/…"
	}
	return u.String()
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
