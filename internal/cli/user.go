package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/problem"
)

// newPassword reads one from standard input, so that it is in no command line.
func newPassword() (string, error) {
	if in := int(os.Stdin.Fd()); term.IsTerminal(in) {
		_, _ = fmt.Fprint(os.Stderr, "New password: ")
		defer func() { _, _ = fmt.Fprintln(os.Stderr) }()
		text, err := term.ReadPassword(in)
		return string(text), err
	}
	line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	if line = strings.TrimRight(line, "\r\n"); line == "" {
		return "", problem.Newf(problem.Config, "there is no password on standard input")
	}
	return line, nil
}

var roles = []string{string(auth.Viewer), string(auth.Operator), string(auth.Editor), string(auth.Owner)}

func (a *app) user() *cobra.Command {
	admin, role := false, ""
	grant := func(ctx context.Context, r *client, name, role string) error {
		switch role {
		case "admin", "no-admin":
			account := api.Account{Admin: new(role == "admin")}
			return r.call(ctx, r.route("PUT /users/%s?only=change", name), account, nil)
		case "none":
			return r.call(ctx, r.route("DELETE ~/roles/%s", name), nil, nil)
		}
		return r.call(ctx, r.route("PUT ~/roles/%s", name), api.Grant{Role: auth.Role(role)}, nil)
	}
	add := a.onHub("add NAME", "Add a user, with the password on standard input",
		func(ctx context.Context, r *client, args []string) error {
			password, err := newPassword()
			if err == nil {
				account := api.Account{Password: password, Admin: &admin}
				err = r.call(ctx, r.route("PUT /users/%s?only=add", args...), account, nil)
			}
			if err == nil && role != "" {
				err = grant(ctx, r, args[0], role)
			}
			return a.answer(r.json, err, struct{}{}, "Done.")
		})
	add.Flags().BoolVar(&admin, "admin", false, "let the user do all, in every hub")
	add.Flags().Var(choice{&role, roles}, "role", "the user's role in the hub")
	return group("user", "Manage a server's users, and their roles in a hub", add,
		listCommand(a, "list", "List the local users", "/users", "USER\tROLES", func(u auth.Identity) []string {
			var has []string
			if u.Admin {
				has = append(has, "admin")
			}
			for _, hub := range slices.Sorted(maps.Keys(u.Roles)) {
				has = append(has, string(u.Roles[hub])+" in "+hub)
			}
			return []string{u.Name, strings.Join(has, ", ")}
		}),
		a.onHub("password [NAME]", "Set your password or another's, from standard input",
			func(ctx context.Context, r *client, args []string) error {
				route := "PUT /me"
				if len(args) > 0 {
					route = r.route("PUT /users/%s?only=change", args...)
				}
				password, err := newPassword()
				if err == nil {
					err = r.call(ctx, route, api.Account{Password: password}, nil)
				}
				return a.answer(r.json, err, struct{}{}, "Done.")
			}),
		a.onHub("grant NAME ROLE",
			"Give the role viewer, operator, editor, owner or none in the hub; or admin or no-admin",
			func(ctx context.Context, r *client, args []string) error {
				return a.answer(r.json, grant(ctx, r, args[0], args[1]), struct{}{}, "Done.")
			}),
		a.actionCommand("remove NAME", "Remove a user, with the user's tokens and grants", "DELETE /users/%s"))
}

func (a *app) token() *cobra.Command {
	var asked api.TokenRequest
	var lasts time.Duration
	create := a.onHub("create NAME", "Make a token that acts for you, and print it",
		func(ctx context.Context, r *client, args []string) error {
			asked.Name = args[0]
			if lasts != 0 {
				asked.Expires = time.Now().Add(lasts).UTC()
			}
			var issued api.Issued
			err := r.call(ctx, "POST /tokens", asked, &issued)
			return a.answer(r.json, err, issued, issued.Secret)
		})
	create.Flags().Var(choice{(*string)(&asked.Role), roles}, "role",
		"the most that it may do (default: all that you may)")
	create.Flags().StringVar(&asked.Hub, "only-hub", "", "the only `hub` that it is for")
	create.Flags().DurationVar(&lasts, "expires", 0, "how long it lasts (default: until it is revoked)")
	return group("token", "Manage tokens for the API", create,
		listCommand(a, "list", "List your tokens, or as an administrator all", "/tokens",
			"ID\tNAME\tUSER\tROLE\tHUB\tEXPIRES", func(t auth.Token) []string {
				expires := "never"
				if !t.Expires.IsZero() {
					expires = t.Expires.Local().Format(time.DateTime)
				}
				return []string{t.ID, t.Name, t.User, cmp.Or(string(t.Role), "any"), cmp.Or(t.Hub, "any"), expires}
			}),
		a.actionCommand("revoke ID", "End a token", "DELETE /tokens/%s"))
}
