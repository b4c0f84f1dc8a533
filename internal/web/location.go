package web

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/hub"
)

type location struct {
	Name, URL, Agent, mode string
	// Driver is zero if the URL is a secret.
	Driver connector.Driver
	// Channels are those that use it.
	Channels []string
}

func (v *visit) driverOf(address string) connector.Driver {
	scheme, _, _ := strings.Cut(address, ":")
	at := slices.IndexFunc(v.site.Drivers, func(d connector.Driver) bool {
		return slices.Contains(d.Schemes, strings.ToLower(scheme))
	})
	if at >= 0 {
		return v.site.Drivers[at]
	}
	return connector.Driver{}
}

func (v *visit) allLocations() (locations []location) {
	for _, e := range all[api.Entry](v, "~/locations") {
		found, _ := e.Definition.(map[string]any)
		address := entry(found).text("url")
		locations = append(locations, location{
			Name:   e.Name,
			URL:    address,
			Agent:  entry(found).text("agent"),
			mode:   entry(found).text("integrate.mode"),
			Driver: v.driverOf(address),
		})
	}
	return locations
}

func (v *visit) locations() {
	locations := v.allLocations()
	for _, c := range get[hub.Status](v, "~/status").Channels {
		for i, l := range locations {
			if slices.Contains(c.Sources, l.Name) || slices.Contains(c.To, l.Name) {
				locations[i].Channels = append(l.Channels, c.Name)
			}
		}
	}
	v.show("locations", "Locations", locations)
}

// locationForm has the parts of a URL as fields.
type locationForm struct {
	editing
	// Via is empty in a hub without agents.
	Via     []field
	Drivers connector.Registry
	Driver  connector.Driver
	// Parts and Options make the URL, and Keys, MoreKeys and Readers are keys of their own.
	Parts, Options, Keys, MoreKeys, Readers []field

	// others are the URL's options that have no field.
	others url.Values
}

// mark stands before the options.
func (f locationForm) mark() string {
	if f.Driver.Fragment {
		return "#"
	}
	return "?"
}

func (v *visit) locationFields() locationForm {
	f := locationForm{editing: v.editing(config.Locations), Drivers: v.site.Drivers, others: url.Values{}}
	address := f.text("url")
	f.Driver = v.driverOf(cmp.Or(address, v.Asked("kind")))
	if f.New && f.Driver.Title == "" {
		f.Driver = f.Drivers[0]
	}
	f.Keys = fieldsOf[config.Location](f.entry, "password", "Password")
	f.Keys[0].Help = "It is stored encrypted, and never shown again"
	f.Readers = fieldsOf[config.Location](f.entry, "readers", "Readers")
	far := fieldsOf[config.Location](f.entry, "agent", "Agent")
	for _, a := range all[hub.Agent](v, "~/agents") {
		far[0].Choices = append(far[0].Choices, a.Address)
	}
	if at := far[0].Value; at != "" && !slices.Contains(far[0].Choices, at) {
		far[0].Choices = append(far[0].Choices, at)
	} else if far[0].Choices == nil {
		far = nil
	}
	f.Via = far
	switch u, err := url.Parse(address); {
	case f.Driver.Path != "":
		_, path, _ := strings.Cut(address, ":")
		before, query, _ := strings.Cut(path, f.mark())
		if f.Driver.Options != nil && (strings.Contains(path, "://") || !f.Driver.ChangeLog) {
			path = before
			f.others, _ = url.ParseQuery(strings.ReplaceAll(query, "+", "%2B"))
		}
		f.Parts = []field{
			{
				Name:     "path",
				Label:    "Path",
				Value:    path,
				Required: true,
				Help: f.Driver.Path + ". It may be in: " +
					cmp.Or(strings.Join(v.site.Allowed, ", "), "no folder, until the hub is started with --allow"),
			},
		}
		if f.Driver.ChangeLog {
			f.MoreKeys = append(f.Keys, fieldsOf[config.Location](f.entry, "encrypt_to", "Encrypt to", "sign_with",
				"Sign with", "key_file", "Key file", "trust", "Trust", "passphrase", "Passphrase")...)
		} else if f.Driver.Fragment {
			f.MoreKeys = append(f.Keys,
				fieldsOf[config.Location](f.entry, "headers", "Header", "signing_key", "Signing key")...)
		} else if takesStorePassword(f.Driver) {
			f.MoreKeys = f.Keys
		}
		f.Keys = nil
	case f.Driver.Title == "" || err != nil || strings.Contains(u.Host, ","):
		f.Keys = append([]field{{Name: "url", Label: "URL", Secret: true, Stored: true}}, f.Keys...)
		return f
	default:
		f.others, _ = url.ParseQuery(strings.ReplaceAll(u.RawQuery, "+", "%2B"))
		f.Parts = []field{
			{
				Name:     "host",
				Label:    "Host",
				Value:    u.Hostname(),
				Required: f.New,
				Help:     "As the hub or the agent reaches it",
			},
			{Name: "port", Label: "Port", Value: u.Port(), Help: "Default: the usual one"},
			{Name: "database", Label: "Database", Value: strings.TrimPrefix(u.Path, "/"), Required: f.New},
			{Name: "user", Label: "User", Value: u.User.Username(), Required: f.New},
		}
		for i, part := range []connector.Part{f.Driver.Database, f.Driver.User} {
			p := &f.Parts[2+i]
			p.Label = cmp.Or(part.Label, p.Label)
			p.Help = part.Help
			p.Required = p.Required && !part.Optional
		}
	}
	for _, o := range f.Driver.Options {
		f.Options = append(f.Options, field{
			Name:    "option." + o.Name,
			Label:   o.Name,
			Help:    o.Doc,
			Choices: o.Choices,
			Secret:  o.Secret,
			Value:   f.others.Get(o.Name),
		})
	}
	return f
}

// takesStorePassword is false for a connector whose secrets are options.
func takesStorePassword(d connector.Driver) bool {
	return d.WriteOnly && !slices.ContainsFunc(d.Options, func(o connector.Option) bool { return o.Secret })
}

func (v *visit) locationForm() { v.show("location-form", "Location", v.locationFields()) }

func (v *visit) urlOf(f locationForm) string {
	for _, o := range f.Options {
		f.others.Set(o.Label, v.Asked(o.Name))
		if v.Asked(o.Name) == "" {
			f.others.Del(o.Label)
		}
	}
	query := strings.ReplaceAll(f.others.Encode(), "+", "%20") // PostgreSQL takes a + as it is
	if f.Driver.Path != "" {
		return strings.TrimSuffix(f.Driver.Schemes[0]+":"+v.Asked("path")+f.mark()+query, f.mark())
	}
	host := strings.TrimSuffix(net.JoinHostPort(strings.Trim(v.Asked("host"), "[]"), v.Asked("port")), ":")
	return (&url.URL{
		Scheme:   f.Driver.Schemes[0],
		User:     url.User(v.Asked("user")),
		Host:     host,
		Path:     "/" + v.Asked("database"),
		RawQuery: query,
	}).String()
}

func (v *visit) saveLocation() {
	f := v.locationFields()
	// A URL that is spelled anew would lose its stored password.
	if slices.ContainsFunc(slices.Concat(f.Parts, f.Options), func(p field) bool {
		return p.Value != v.Asked(p.Name)
	}) {
		f.setTexts("url", v.urlOf(f))
	}
	v.fill(f.entry, slices.Concat(f.Keys, f.Via, f.MoreKeys, f.Readers))
	if v.Asked("action") == "test" {
		var probe api.Probe
		v.call(f.proposal(false), &probe, "POST ~/locations/%s/probe", f.Name)
		v.show("probe", "", probe)
		return
	}
	next := v.At("locations")
	if len(v.names(config.Channels)) == 0 {
		next = v.At("") // which says what comes next
	}
	v.save(f.editing, "Save", next, next)
}
