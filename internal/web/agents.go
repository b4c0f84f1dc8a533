package web

import (
	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/hub"
)

func (v *visit) agents() { v.show("agents", "Agents", all[hub.Agent](v, "~/agents")) }

func (v *visit) invite() {
	var invitation api.Invitation
	v.call(nil, &invitation, "PUT ~/agents/%s", v.Asked("address"))
	v.show("invitation", "", invitation)
}
