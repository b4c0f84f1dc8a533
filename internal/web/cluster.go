package web

import "github.com/millrace/millrace/internal/hub"

func (v *visit) cluster() { v.show("cluster", "Cluster", all[hub.Node](v, "/nodes")) }
