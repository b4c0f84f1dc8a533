package api

import (
	"context"
	"net"

	"github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/hub"
)

// OneAgent is the input of each route of an agent.
type OneAgent struct {
	InHub
	Address string `path:"address" maxLength:"260" doc:"host:port"`
}

// Invitation enrols an agent, once.
type Invitation struct {
	Address string `json:"address"`
	Token   string `json:"token" doc:"It is not shown again"`
}

func (s *service) addAgents() {
	add(s, "GET /hubs/{hub}/agents", auth.Viewer, "List agents", func(_ context.Context, v *caller, in *struct {
		InHub
		Paging
	}) (Page[hub.Agent], error) {
		return pageOf(v.hub.ListAgents(), in.Paging), nil
	})
	const one = " /hubs/{hub}/agents/{address}"
	add(s, "PUT"+one, auth.Owner, "Invite an agent",
		func(ctx context.Context, v *caller, in *struct {
			OneAgent
			Replace bool `query:"replace" doc:"Revoke an agent that has joined at that address"`
		}) (Invitation, error) {
			token, err := v.hub.Agents.Invite(ctx, in.Address, in.Replace)
			return Invitation{in.Address, token}, err
		})
	do(s, "DELETE"+one, auth.Owner, "Revoke an agent", func(ctx context.Context, v *caller, in *OneAgent) error {
		return v.hub.Agents.Revoke(ctx, in.Address)
	})
	do(s, "POST"+one+"/renew", auth.Owner, "Renew an agent", func(ctx context.Context, v *caller, in *OneAgent) error {
		return v.hub.Agents.Renew(ctx, in.Address)
	})
	add(s, "POST"+one+"/pass", auth.Owner, "Get a pass for an agent",
		func(ctx context.Context, v *caller, in *OneAgent) (agent.Pass, error) {
			return v.hub.Agents.Pass(ctx, in.Address)
		})
}

// Command starts the agent.
func (i Invitation) Command() string {
	host, port, _ := net.SplitHostPort(i.Address)
	if ip := net.ParseIP(host); host != "localhost" && !ip.IsLoopback() {
		host = ""
	}
	return "millrace agent --listen " + net.JoinHostPort(host, port) + " --token " + i.Token + " --allow DATABASE_URL"
}
