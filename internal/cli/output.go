package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/millrace/millrace/internal/pump"
)

// show prints lines, aligning the cells that tabs separate.
func (a *app) show(lines ...string) error {
	a.console.close()
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, line := range lines {
		_, _ = fmt.Fprintln(w, line)
	}
	return w.Flush()
}

func (a *app) showJSON(value any) error {
	a.console.close()
	return writeJSON(a.stdout, value)
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// showResult prints the result of a run that ended well, and otherwise returns its error.
func (a *app) showResult(f *flags, result pump.Result, err error) error {
	if err != nil {
		return err
	}
	if result.Parked > 0 {
		a.console.log.Warn(fmt.Sprintf("the copy lacks %d parked changes. See millrace parked list", result.Parked))
	}
	if f.json {
		return a.showJSON(result)
	}
	lines := []string{"TABLE\tCAPTURE\tCOPIED\tINSERTED\tUPDATED\tDELETED"}
	for _, t := range result.Tables {
		capture := string(t.Capture)
		if t.Dropped {
			capture = "dropped"
		}
		lines = append(lines, fmt.Sprintf("%s\t%s\t%d\t%d\t%d\t%d", plain(strings.TrimPrefix(t.Target+": "+t.Name, ": ")), capture, t.Copied, t.Inserted, t.Updated, t.Deleted))
	}
	return a.show(lines...)
}

// plain escapes the characters in users' text that would act on a terminal.
func plain(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
