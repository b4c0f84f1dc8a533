package config

import "reflect"

// LDAP is the file that --ldap names.
type LDAP struct {
	// ldaps://host, or ldap://host, which uses STARTTLS unless the host is this machine.
	URL string `yaml:"url"`
	// A file with the certificate of a private authority.
	CA string `yaml:"ca"`
	// Who looks up users and groups. Default: nobody.
	BindDN string `yaml:"bind_dn"`
	// The password of bind_dn.
	BindPassword string `yaml:"bind_password"`
	// Where the users are.
	Base string `yaml:"base"`
	// What holds a user's name. Default: uid.
	Attribute string `yaml:"attribute"`
	// Who gets which role.
	Groups []LDAPGroup `yaml:"groups"`
}

// LDAPGroup gives a group's members a role.
type LDAPGroup struct {
	// The group, which lists its members in member, uniqueMember or memberUid.
	DN string `yaml:"dn"`
	// What readers and policies call it, after group:. Default: the first value of dn.
	Name string `yaml:"name"`
	// The hub in which the role holds. Default: default.
	Hub string `yaml:"hub"`
	// admin is for all hubs. Default: none.
	Role string `yaml:"role" enum:"viewer,operator,editor,owner,admin"`
}

// LoadLDAP reads and checks the file that --ldap names.
func LoadLDAP(path string) (l LDAP, _ error) {
	d, err := load(path, reflect.TypeFor[LDAP]())
	if err == nil {
		err = d.decode(d.root, &l)
	}
	return l, err
}
