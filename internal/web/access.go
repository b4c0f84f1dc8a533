package web

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/auth"
)

func (v *visit) account() {
	tokens := slices.DeleteFunc(all[auth.Token](v, "/tokens"), func(t auth.Token) bool {
		return t.Session && time.Now().After(t.Expires)
	})
	slices.SortFunc(tokens, func(a, b auth.Token) int { return b.Created.Compare(a.Created) })
	v.show("account", "Account and tokens", tokens)
}

// changePassword ends all of the user's sessions.
func (v *visit) changePassword() {
	v.as(v.Me.Name, v.r.PostFormValue("old"))
	if v.r.PostFormValue("new") == "" {
		v.fail(http.StatusUnprocessableEntity, "the new password is empty")
	}
	v.call(api.Account{Password: v.r.PostFormValue("new")}, nil, "PUT /me")
	v.goTo("/sign-in")
}

func (v *visit) makeToken() {
	request := api.TokenRequest{Name: v.Asked("name"), Hub: v.Asked("hub"), Role: auth.Role(v.Asked("role"))}
	issued := api.Issued{}
	if days, err := strconv.ParseUint(v.Asked("days"), 10, 16); err == nil {
		request.Expires = time.Now().AddDate(0, 0, int(days))
	} else if v.Asked("days") != "" {
		v.fail(http.StatusUnprocessableEntity, "the days are no number")
	}
	v.call(request, &issued, "POST /tokens")
	v.show("token", "", issued)
}

// users shows an owner the hub's members, and an administrator all users.
func (v *visit) users() {
	var users []auth.Identity
	if v.Me.Admin {
		users = all[auth.Identity](v, "/users")
	} else {
		for _, m := range all[api.Member](v, "~/roles") {
			users = append(users, auth.Identity{
				Name:  m.Name,
				Admin: m.Role == auth.Admin,
				Roles: map[string]auth.Role{v.Hub: m.Role},
			})
		}
	}
	v.show("users", "Users", users)
}

func (v *visit) addUser() { v.saveUser(auth.Add) }

func (v *visit) changeUser() { v.saveUser(auth.Change) }

// saveUser takes no rights away: an administrator stays one, whatever role they are given in a hub.
func (v *visit) saveUser(intent auth.Intent) {
	name := v.Asked("name")
	role := auth.Role(v.Asked("role"))
	account := api.Account{Password: v.r.PostFormValue("password")}
	if role == auth.Admin {
		account.Admin = new(true)
	}
	if v.Me.Admin {
		v.call(account, nil, "PUT /users/%s?only=%s", name, string(intent))
	}
	if role != auth.None && role != auth.Admin {
		v.call(api.Grant{Role: role}, nil, "PUT ~/roles/%s", name)
	}
	v.goTo(v.At("users"))
}

func (v *visit) addHub() {
	v.call(nil, nil, "PUT /hubs/%s", v.Asked("name"))
	v.goTo(api.Route(v.Asked("name"), "~/"))
}
