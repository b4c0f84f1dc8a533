package web

import (
	"time"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/repository"
)

func (v *visit) events() { v.eventsAt("~/events", "Events", v.names(config.Channels)) }

func (v *visit) serverLog() { v.eventsAt("/events", "Server log", nil) }

func (v *visit) eventsAt(path, title string, channels []string) {
	filters := []field{
		{
			Name:    "kind",
			Label:   "Kind",
			Choices: []string{repository.State, repository.Log, repository.Alert, repository.Audit},
		},
		{Name: "level", Label: "Level", Choices: []string{"info", "warning", "error"}},
		{Name: "within", Label: "Within"},
	}
	since := ""
	for _, s := range spans {
		filters[2].Choices = append(filters[2].Choices, s.Name)
		if s.Name == v.Asked("within") {
			since = time.Now().Add(-s.length).Format(time.RFC3339)
		}
	}
	if len(channels) > 0 {
		filters = append(filters, field{Name: "channel", Label: "Channel", Choices: channels})
	}
	filters = append(filters, field{Name: "user", Label: "User"}, field{Name: "text", Label: "Text"})
	for i, f := range filters {
		filters[i].Value = v.Asked(f.Name)
		filters[i].Unset = "any"
	}
	v.show("events", title, struct {
		api.Page[repository.Event]
		Filters []field
	}{get[api.Page[repository.Event]](v, path+"?kind=%s&level=%s&channel=%s&user=%s&text=%s&since=%s&cursor=%s",
		v.Asked("kind"), v.Asked("level"), v.Asked("channel"), v.Asked("user"), v.Asked("text"), since,
		v.cursor()), filters})
}
