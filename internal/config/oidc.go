package config

import "reflect"

// OIDC is the file that --oidc names.
type OIDC struct {
	// The provider's URL, exactly as its tokens have it.
	Issuer string `yaml:"issuer"`
	// The hub's name at the provider.
	ClientID string `yaml:"client_id"`
	// The secret of client_id.
	ClientSecret string `yaml:"client_secret"`
	// The URL at which browsers reach the hub.
	HubURL string `yaml:"hub_url"`
	// A file with the certificate of a private authority.
	CA string `yaml:"ca"`
	// What is asked for beside openid. Default: profile and email.
	Scopes Names `yaml:"scopes"`
	// The claim with a user's name. Default: email.
	NameClaim string `yaml:"name_claim"`
	// The claim with a user's groups. Default: groups.
	GroupsClaim string `yaml:"groups_claim"`
	// How long after a user's last sign-in their tokens work. Default: 168h.
	TrustFor string `yaml:"trust_for"`
	// Who gets which role.
	Groups []Group `yaml:"groups"`
}

// Group gives the members of a provider's group a role.
type Group struct {
	// The group, as the provider's claim has it.
	Name string `yaml:"name"`
	// The hub in which the role holds. Default: default.
	Hub string `yaml:"hub"`
	// admin is for all hubs. Default: none.
	Role string `yaml:"role" enum:"viewer,operator,editor,owner,admin"`
}

// LoadOIDC reads and checks the file that --oidc names.
func LoadOIDC(path string) (o OIDC, _ error) {
	d, err := load(path, reflect.TypeFor[OIDC]())
	if err == nil {
		err = d.decode(d.root, &o)
	}
	return o, err
}
