package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/millrace/millrace/internal/certs"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/problem"
)

// CallbackPath is where a provider sends the browser back to.
const CallbackPath = "/sign-in/oidc/callback"

// Provider is one of OpenID Connect, whose groups give roles.
type Provider struct {
	config.OIDC
	// trustFor is how long after a sign-in a user's tokens work.
	trustFor time.Duration
	client   *http.Client

	mu         sync.Mutex
	discovered *oidc.Provider
}

// NewProvider checks the settings, and connects to nothing.
func NewProvider(settings config.OIDC) (_ *Provider, err error) {
	unnamed := func(g config.Group) bool { return g.Name == "" }
	if settings.ClientID == "" || !slices.ContainsFunc(settings.Groups, givesRole) ||
		slices.ContainsFunc(settings.Groups, unnamed) {
		return nil, problem.Newf(problem.Config, "the OIDC file needs client_id, and groups with name and role").
			Fixf("see docs/access.md")
	}
	if !isSecureURL(settings.Issuer) || !isSecureURL(settings.HubURL) {
		return nil, problem.Newf(problem.Config, "the OIDC file needs issuer and hub_url").
			Fixf("write each as an https:// URL; http:// is only for this machine")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	p := &Provider{OIDC: settings, client: &http.Client{Transport: transport, Timeout: 2 * directoryTimeout}}
	p.NameClaim = cmp.Or(p.NameClaim, "email")
	p.GroupsClaim = cmp.Or(p.GroupsClaim, "groups")
	if p.Scopes == nil {
		p.Scopes = config.Names{"profile", "email"}
	}
	if p.trustFor, err = config.Duration(cmp.Or(p.TrustFor, "168h")); err != nil {
		return nil, err
	}
	if p.CA != "" {
		transport.TLSClientConfig = new(tls.Config)
		transport.TLSClientConfig.RootCAs, err = certs.LoadCAPool(p.CA)
	}
	return p, err
}

func isSecureURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http" && isLoopback(u.Hostname()))
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// discover reads the provider's description when it is first needed, so that a hub starts while its provider is down.
func (p *Provider) discover(ctx context.Context) (*oidc.Provider, *oauth2.Config, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.discovered == nil {
		found, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.Issuer)
		if err != nil {
			return nil, nil, problem.Newf(problem.Transient, "the provider of OpenID Connect: %.300v", err)
		}
		p.discovered = found
	}
	return p.discovered, &oauth2.Config{
		ClientID:     p.ClientID,
		ClientSecret: p.ClientSecret,
		Endpoint:     p.discovered.Endpoint(),
		RedirectURL:  strings.TrimSuffix(p.HubURL, "/") + CallbackPath,
		Scopes:       append([]string{oidc.ScopeOpenID}, p.Scopes...),
	}, nil
}

// Attempt is a sign-in that has begun. The browser keeps its Secret, from which the state, the nonce and the proof key
// derive. So any node can finish it, and no other browser can.
type Attempt struct {
	URL    string `json:"url" doc:"Where the browser is to go"`
	Secret string `json:"secret"`
}

// Callback is what the browser has brought back from the provider, with the Secret of its Attempt.
type Callback struct {
	Secret string `json:"secret" minLength:"43" maxLength:"128"`
	State  string `json:"state"`
	Code   string `json:"code"`
}

func derive(purpose, secret string) string {
	sum := sha256.Sum256([]byte(purpose + " " + secret))
	return hex.EncodeToString(sum[:])
}

var errNoProvider = problem.Newf(problem.NotFound, "this hub has no provider of OpenID Connect").
	Fixf("sign in with a password")

// BeginOIDC begins a sign-in at the provider.
func (s *Service) BeginOIDC(ctx context.Context) (Attempt, error) {
	if s.provider == nil {
		return Attempt{}, errNoProvider
	}
	_, client, err := s.provider.discover(ctx)
	if err != nil {
		return Attempt{}, err
	}
	secret := rand.Text() + rand.Text()
	nonce := oidc.Nonce(derive("nonce", secret))
	return Attempt{client.AuthCodeURL(derive("state", secret), nonce, oauth2.S256ChallengeOption(secret)), secret}, nil
}

// account is what the provider has said of a user at the last sign-in.
type account struct {
	// Subject is the provider's own name for the user, which it never gives to another.
	Subject  string    `json:"subject"`
	Groups   []string  `json:"groups"`
	SignedIn time.Time `json:"signed_in"`
}

func refusedf(format string, args ...any) *problem.Problem {
	return problem.Newf(problem.Denied, format, args...)
}

// FinishOIDC returns the user for whom the provider vouches, who has come from an address.
func (s *Service) FinishOIDC(ctx context.Context, from string, c Callback) (Identity, error) {
	if s.provider == nil {
		return Identity{}, errNoProvider
	}
	if _, _, limited := s.cachedIdentity(from, "", ""); limited != nil {
		return Identity{}, limited
	}
	name, vouched, err := s.provider.exchange(ctx, c)
	if problem.Is(err, problem.Denied) {
		s.countFailure(from)
	}
	if err != nil {
		return Identity{}, err
	}
	id := s.provider.identity(name, vouched)
	if err := s.remember(ctx, id, vouched); err != nil {
		return Identity{}, err
	}
	if !id.hasRole() {
		return Identity{}, refusedf("%s is in no group that has a role here", name).
			Fixf("ask an administrator. The provider has to send the groups in the claim %s", s.provider.GroupsClaim)
	}
	return id, nil
}

func (s *Service) countFailure(from string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[from]++
}

// remember keeps a user's groups for their tokens. A name stays with the first account that has had it, as grants and
// policies go by names.
func (s *Service) remember(ctx context.Context, id Identity, vouched account) error {
	return s.withUsersLocked(ctx, func() error {
		local, err := s.users.Get(ctx, id.Name)
		if err != nil {
			return err
		}
		other, err := s.namesake(ctx, id.Name)
		if err != nil {
			return err
		}
		known, err := s.accounts.Get(ctx, id.Name)
		switch {
		case err != nil:
			return err
		case other != "" && known.Subject == "":
			return refusedf("there is a user %s already", other).
				Fixf("have an administrator run millrace user remove %s", other)
		case local.Name != "":
			return refusedf("%s is a local user", id.Name).Fixf("sign in with the password")
		case known.Subject != "" && known.Subject != vouched.Subject:
			return refusedf("another account has signed in as %s before", id.Name).
				Fixf("have an administrator run millrace user remove %s", id.Name)
		case known.Subject == "" && !id.hasRole():
			return nil
		}
		if known.Subject == "" {
			if inDirectory, err := s.HasUser(ctx, id.Name); inDirectory || err != nil {
				return cmp.Or(err, error(refusedf("%s is a user of LDAP", id.Name).Fixf("sign in with the password")))
			}
		}
		return s.accounts.Put(ctx, id.Name, vouched)
	})
}

// providedName allows more than a local user's name, as addresses do. It has no colon, which marks roles and groups.
var providedName = regexp.MustCompile(`^[^\pC\pZ:/]{1,63}$`)

// exchange has the provider redeem a code.
func (p *Provider) exchange(ctx context.Context, c Callback) (name string, _ account, _ error) {
	again := func(cause string) error { return refusedf("%s", cause).Fixf("sign in again") }
	if subtle.ConstantTimeCompare([]byte(c.State), []byte(derive("state", c.Secret))) != 1 {
		return "", account{}, again("this browser has not begun that sign-in")
	}
	provider, client, err := p.discover(ctx)
	if err != nil {
		return "", account{}, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	token, err := client.Exchange(ctx, c.Code, oauth2.VerifierOption(c.Secret))
	if refusal, is := errors.AsType[*oauth2.RetrieveError](err); is { // whose body may quote the request
		cause := cmp.Or(refusal.ErrorCode, refusal.Response.Status)
		return "", account{}, again("the provider has refused the sign-in: " + cause)
	}
	if err != nil {
		return "", account{}, problem.Newf(problem.Transient, "the provider of OpenID Connect: %v", err)
	}
	signed, _ := token.Extra("id_token").(string)
	proof, err := provider.Verifier(&oidc.Config{ClientID: p.ClientID}).Verify(ctx, signed)
	if err != nil {
		return "", account{}, again("the provider's token is not valid: " + err.Error())
	}
	if proof.Nonce != derive("nonce", c.Secret) {
		return "", account{}, again("the provider's token is of another sign-in")
	}
	claims, err := p.claims(ctx, provider, token, proof)
	if err != nil {
		return "", account{}, problem.Newf(problem.Transient, "the provider's claims cannot be read: %.300v", err)
	}
	name, err = p.nameIn(claims)
	groups := textsIn(claims[p.GroupsClaim])
	return name, account{Subject: proof.Subject, Groups: groups, SignedIn: time.Now().UTC()}, err
}

// claims returns those of the ID token. A provider may keep the name and the groups for its userinfo endpoint.
func (p *Provider) claims(
	ctx context.Context, provider *oidc.Provider, token *oauth2.Token, proof *oidc.IDToken,
) (claims map[string]any, _ error) {
	err := proof.Claims(&claims)
	if err != nil || claims[p.NameClaim] != nil && claims[p.GroupsClaim] != nil || provider.UserInfoEndpoint() == "" {
		return claims, err
	}
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err != nil {
		return nil, err
	}
	if info.Subject != proof.Subject {
		return nil, errors.New("they are of another user")
	}
	return claims, info.Claims(&claims)
}

func (p *Provider) nameIn(claims map[string]any) (string, error) {
	name, _ := claims[p.NameClaim].(string)
	unverified := claims["email_verified"] == false || claims["email_verified"] == "false"
	switch {
	case !providedName.MatchString(name) || len(name) > 63:
		return "", refusedf("the provider's claim %s is no name of up to 63 bytes without spaces", p.NameClaim).
			Fixf("have an administrator set name_claim or scopes")
	case p.NameClaim == "email" && unverified:
		return "", refusedf("the provider has not verified the address %s", name).Fixf("verify it there")
	}
	return name, nil
}

// textsIn reads a claim that has one text or a list.
func textsIn(claim any) (texts []string) {
	items, isList := claim.([]any)
	if !isList {
		items = []any{claim}
	}
	for _, item := range items {
		if text, is := item.(string); is {
			texts = append(texts, text)
		}
	}
	return texts
}

func (p *Provider) identity(name string, a account) Identity {
	id := Identity{Name: name, OIDC: true, Roles: map[string]Role{}}
	for _, g := range p.Groups {
		if slices.Contains(a.Groups, g.Name) {
			id.join(g)
		}
	}
	return id
}

// byAccount returns a user as the provider has last described them, or nobody if that is too long ago. The provider
// cannot be asked without the user.
func (s *Service) byAccount(ctx context.Context, name string) (Identity, error) {
	a, err := s.accounts.Get(ctx, name)
	if err != nil || s.provider == nil || time.Since(a.SignedIn) > s.provider.trustFor {
		return Identity{}, err
	}
	if id := s.provider.identity(name, a); id.hasRole() {
		return id, nil
	}
	return Identity{}, nil
}
