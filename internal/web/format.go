package web

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/hub"
)

// spellings are the functions of the templates.
var spellings = map[string]any{
	"size":      func(n int64) string { return humanize.Bytes(uint64(max(n, 0))) },
	"count":     count,
	"counted":   counted,
	"lag":       lag,
	"rate":      rate,
	"share":     func(f float64) string { return fmt.Sprintf("%.0f%%", 100*f) },
	"sentence":  sentence,
	"join":      strings.Join,
	"int64":     func(n int) int64 { return int64(n) },
	"health":    healthOf,
	"commands":  commandsOf,
	"finding":   split,
	"asset":     asset,
	"numeric":   numeric,
	"problem":   func(j hub.Job) api.Finding { return api.Finding{Level: "error", Problem: j.Problem, Fix: j.Fix} },
	"findingOf": findingOf,
	"trouble":   func(text string) api.Finding { return api.Finding{Level: "error", Problem: text} },
	"list":      func(texts ...string) []string { return texts },
	"within":    func(v view, data any) view { v.Data = data; return v },
}

var assetVersion = sync.OnceValue(func() string {
	style, _ := files.ReadFile("static/app.css")
	script, _ := files.ReadFile("static/app.js")
	return fmt.Sprintf("%.6x", sha256.Sum256(append(style, script...)))
})

func asset(name string) string { return "/static/" + name + "?v=" + assetVersion() }

func count(n int64) string { return humanize.Comma(n) }

// counted is a number with its noun.
func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

func lag(seconds float64) string {
	switch d := time.Duration(seconds * float64(time.Second)); {
	case d == 0:
		return "0 s"
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 10*time.Second:
		return humanize.FtoaWithDigits(seconds, 1) + " s"
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", seconds)
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	default:
		return humanize.FtoaWithDigits(d.Hours(), 1) + " h"
	}
}

func rate(perSecond float64) string {
	if perSecond < 10 {
		return humanize.FtoaWithDigits(perSecond, 1)
	}
	return count(int64(perSecond + 0.5))
}

// sentence gives a capital to a message that starts with a common word. Any other may be a name, whose case counts.
func sentence(text string) string {
	word, _, _ := strings.Cut(text, " ")
	if !strings.Contains(" the that there this a an no it nothing cannot only your you too choose ", " "+word+" ") ||
		word == "" {
		return text
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}

// split takes the fix out of an error's text.
func split(f api.Finding) api.Finding {
	if f.Fix == "" {
		f.Problem, f.Fix, _ = strings.Cut(f.Problem, ". Fix: ")
	}
	return f
}

func findingOf(p hub.Problem) api.Finding {
	if p.Job != "" {
		p.Problem = "the job " + p.Job + ": " + p.Problem
	}
	return api.Finding{Level: p.Level, Problem: p.Problem, Fix: p.Fix}
}
