package config

import "reflect"

// LDAP is the file that --ldap names.
type LDAP struct {
	URL          string      `yaml:"url" doc:"ldaps://host, or ldap://host, which uses STARTTLS unless the host is this machine"`
	CA           string      `yaml:"ca" doc:"A file with the certificate of a private authority"`
	BindDN       string      `yaml:"bind_dn" doc:"Who looks up users and groups. Default: nobody"`
	BindPassword string      `yaml:"bind_password" doc:"That one's password"`
	Base         string      `yaml:"base" doc:"Where the users are"`
	Attribute    string      `yaml:"attribute" doc:"What holds a user's name. Default: uid"`
	Groups       []LDAPGroup `yaml:"groups" doc:"Who gets which role"`
}

// LDAPGroup gives a group's members a role.
type LDAPGroup struct {
	DN   string `yaml:"dn" doc:"The group, which lists its members in member, uniqueMember or memberUid"`
	Hub  string `yaml:"hub" doc:"Default: default"`
	Role string `yaml:"role" enum:"viewer,operator,editor,owner,admin" doc:"admin is for all hubs"`
}

// LoadLDAP reads such a file.
func LoadLDAP(path string) (l LDAP, _ error) {
	d, err := load(path, reflect.TypeFor[LDAP]())
	if err == nil {
		err = d.decode(d.root, &l)
	}
	return l, err
}
