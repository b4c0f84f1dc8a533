package auth

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"slices"
	"time"

	"github.com/go-ldap/ldap/v3"

	"github.com/millrace/millrace/internal/certs"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/problem"
)

// Directory is an LDAP server, whose groups give roles.
type Directory struct {
	config.LDAP
	tls      *tls.Config
	startTLS bool
}

// NewDirectory checks the settings, and connects to nothing.
func NewDirectory(settings config.LDAP) (*Directory, error) {
	u, err := url.Parse(settings.URL)
	validURL := err == nil && (u.Scheme == "ldap" || u.Scheme == "ldaps") && u.Hostname() != ""
	hasRole := func(g config.LDAPGroup) bool { return g.Role != "" }
	if !validURL || settings.Base == "" || !slices.ContainsFunc(settings.Groups, hasRole) {
		return nil, problem.Newf(problem.Config, "the LDAP file needs url, base, and groups with dn and role").
			Fixf("see docs/access.md")
	}
	d := &Directory{LDAP: settings, tls: &tls.Config{ServerName: u.Hostname()}}
	d.startTLS = u.Scheme == "ldap" && (d.CA != "" || !isLoopback(u.Hostname()))
	for i, g := range d.Groups {
		dn, err := ldap.ParseDN(g.DN)
		if err != nil || len(dn.RDNs) == 0 {
			return nil, problem.Newf(problem.Config, "the LDAP file has a group whose dn is %q", g.DN).
				Fixf("write it as cn=data,ou=groups,dc=example,dc=com")
		}
		d.Groups[i].Name = cmp.Or(g.Name, dn.RDNs[0].Attributes[0].Value)
	}
	d.Attribute = cmp.Or(d.Attribute, "uid")
	if d.CA != "" {
		d.tls.RootCAs, err = certs.LoadCAPool(d.CA)
		if err != nil {
			return nil, err
		}
	}
	return d, nil
}

const directoryTimeout = 5 * time.Second

// find looks up a user who has a role, and checks the password unless that is empty.
func (d *Directory) find(name, password string) (Identity, error) {
	conn, err := ldap.DialURL(d.URL, ldap.DialWithDialer(&net.Dialer{Timeout: directoryTimeout}),
		ldap.DialWithTLSConfig(d.tls))
	if err != nil {
		return Identity{}, directoryError(err)
	}
	defer func() { _ = conn.Close() }()
	conn.SetTimeout(directoryTimeout)
	if d.startTLS {
		err = conn.StartTLS(d.tls)
	}
	if err == nil && d.BindDN != "" {
		err = conn.Bind(d.BindDN, d.BindPassword)
	}
	if err != nil {
		return Identity{}, directoryError(err)
	}
	found, err := conn.Search(&ldap.SearchRequest{
		BaseDN:     d.Base,
		Scope:      ldap.ScopeWholeSubtree,
		Filter:     "(" + d.Attribute + "=" + ldap.EscapeFilter(name) + ")",
		Attributes: []string{d.Attribute},
	})
	if err != nil {
		return Identity{}, directoryError(err)
	}
	if len(found.Entries) != 1 {
		return Identity{}, ErrDenied
	}
	// The directory ignores case and spaces, so the name is taken as it spells it.
	spelled := found.Entries[0].GetEqualFoldAttributeValues(d.Attribute)
	dn := found.Entries[0].DN
	if !slices.Contains(spelled, name) {
		return Identity{}, ErrDenied
	}
	id := Identity{Name: name, Directory: true, Roles: map[string]Role{}}
	for _, g := range d.Groups {
		member, err := conn.Search(&ldap.SearchRequest{
			BaseDN:     g.DN,
			Scope:      ldap.ScopeBaseObject,
			Attributes: []string{"1.1"},
			Filter: fmt.Sprintf("(|(member=%s)(uniqueMember=%[1]s)(memberUid=%s))", ldap.EscapeFilter(dn),
				ldap.EscapeFilter(name)),
		})
		switch {
		case ldap.IsErrorWithCode(err, ldap.LDAPResultNoSuchObject):
		case err != nil:
			return Identity{}, directoryError(err)
		case len(member.Entries) > 0:
			id.join(config.Group{Name: g.Name, Hub: g.Hub, Role: g.Role})
		}
	}
	if password != "" {
		err = conn.Bind(dn, password)
	}
	if ldap.IsErrorWithCode(err, ldap.LDAPResultInvalidCredentials) || !id.hasRole() {
		return Identity{}, ErrDenied
	}
	if err != nil {
		return Identity{}, directoryError(err)
	}
	return id, nil
}

func directoryError(err error) error {
	return problem.Newf(problem.Transient, "the LDAP directory: %v", err)
}
