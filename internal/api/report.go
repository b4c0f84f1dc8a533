package api

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
)

// Finding is a cause that a check has found.
type Finding struct {
	Level   string   `json:"level" enum:"warning,error"`
	Problem string   `json:"problem"`
	Fix     string   `json:"fix,omitempty"`
	Tables  []string `json:"tables,omitempty" doc:"If it holds for several"`
}

// Script mends all errors of one database that SQL can mend.
type Script struct {
	Location string `json:"location"`
	SQL      string `json:"sql" doc:"For an administrator to run, a statement at a time"`
}

// Report is the result of a check.
type Report struct {
	OK       bool      `json:"ok"`
	Problems []Finding `json:"problems"`
	Scripts  []Script  `json:"scripts,omitempty"`
}

// ReportOf is OK if all problems are warnings.
func ReportOf(problems []*problem.Problem) Report {
	report := Report{OK: !slices.ContainsFunc(problems, (*problem.Problem).Stops), Problems: []Finding{}}
	for _, alike := range groupBy(problems, causeOf) {
		report.Problems = append(report.Problems, findingOf(alike))
	}
	mendable := slices.DeleteFunc(slices.Clone(problems), func(p *problem.Problem) bool {
		return !p.Stops() || p.Remedy.Location == ""
	})
	for _, same := range groupBy(mendable, func(p *problem.Problem) string { return p.Remedy.Location }) {
		report.Scripts = append(report.Scripts, Script{same[0].Remedy.Location, joinRemedies(same, ";\n") + ";\n"})
	}
	return report
}

// groupBy keeps the order in which keys first appear.
func groupBy(problems []*problem.Problem, key func(*problem.Problem) string) (groups [][]*problem.Problem) {
	places := map[string]int{}
	for _, p := range problems {
		at, seen := places[key(p)]
		if !seen {
			at = len(groups)
			places[key(p)] = at
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], p)
	}
	return groups
}

// causeOf is equal for problems that differ only in their tables.
func causeOf(p *problem.Problem) string {
	cause := p.Cause
	if p.Table.Table != "" {
		cause = strings.Replace(cause, p.Table.String(), "", 1)
	}
	return fmt.Sprint(p.Code, " ", p.Remedy.Location, " ", cause)
}

// maxNamed is how many more tables a finding names in its text.
const maxNamed = 5

func findingOf(alike []*problem.Problem) Finding {
	first := alike[0]
	found := Finding{Level: "warning", Problem: first.Cause, Fix: first.Fix}
	if first.Stops() {
		found.Level = "error"
	}
	if first.Remedy.SQL != "" && len(alike) > 1 {
		found.Fix = joinRemedies(alike, "; ")
	}
	if !slices.ContainsFunc(alike, func(p *problem.Problem) bool { return p.Cause != first.Cause }) {
		return found
	}
	found.Tables = lists.Map(alike, func(p *problem.Problem) string { return p.Table.String() })
	others := slices.Clone(found.Tables[1:])
	if len(others) > maxNamed {
		others = append(others[:maxNamed], fmt.Sprint(len(others)-maxNamed, " more"))
	}
	found.Problem += ". The same goes for " + english.WordSeries(others, "and")
	return found
}

// joinRemedies has each statement once.
func joinRemedies(problems []*problem.Problem, separator string) string {
	distinct := groupBy(problems, func(p *problem.Problem) string { return p.Remedy.SQL })
	return strings.Join(
		lists.Map(distinct, func(same []*problem.Problem) string { return same[0].Remedy.SQL }),
		separator,
	)
}
