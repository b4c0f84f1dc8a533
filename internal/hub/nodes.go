package hub

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/hub/cluster"
	"github.com/millrace/millrace/internal/problem"
)

// Refresh takes in what other nodes have changed, so that a request sees all that came before it. Without the
// repository it leaves all as it is.
func (s *Server) Refresh(ctx context.Context) {
	if s.cluster == nil || s.Repo.Lease().Life.Err() != nil {
		return
	}
	limited, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if revision, err := s.Repo.Revision(limited); err == nil {
		_ = s.loadRevision(s.Repo.Lease().Life, revision) // the next round tells of a failure
	}
}

// Node is a node that a cluster has, or has had. A standby without work is waiting, and only a node that is ready
// passes /readyz.
type Node struct {
	Name    string    `json:"name"`
	Role    string    `json:"role" enum:"active,standby"`
	State   string    `json:"state" enum:"ready,waiting,draining,drained,down" doc:"A standby is waiting"`
	Release string    `json:"release"`
	Started time.Time `json:"started"`

	Jobs []string `json:"jobs" doc:"Its captures and integrate jobs, each after its hub unless that is default"`
}

// Nodes lists the nodes by name, without their jobs. It is empty for a server on its own.
func (s *Server) Nodes() []Node {
	nodes := []Node{}
	if s.cluster == nil {
		return nodes
	}
	membership := s.cluster.Membership()
	busy := map[string]bool{}
	for _, h := range s.Hubs() {
		for _, spec := range h.specs() {
			busy[membership.Holder(h.Name, spec.Name)] = true
		}
	}
	for _, status := range s.cluster.Statuses(membership, busy) {
		role := "active"
		if status.Standby {
			role = "standby"
		}
		nodes = append(nodes, Node{status.Name, role, status.State, status.Release, status.Started, []string{}})
	}
	return nodes
}

// upSince returns when a node has started, or zero if it is down.
func (s *Server) upSince(name string) time.Time {
	for _, n := range s.Nodes() {
		if n.Name == name && n.State != "down" {
			return n.Started
		}
	}
	return time.Time{}
}

// Leads is true on one node that is up, which does what is needed only once. For a moment it may be true on two.
func (s *Server) Leads() bool { return s.cluster == nil || s.cluster.Leads() }

// loadRevision takes in all that other nodes have changed, unless the repository is at the revision of the last time.
func (s *Server) loadRevision(ctx context.Context, revision string) error {
	s.loading.Lock()
	defer s.loading.Unlock()
	if revision == s.revision {
		return nil
	}
	s.Auth.Forget()
	if err := s.cluster.LoadMembers(ctx); err != nil {
		return err
	}
	if err := s.loadHubs(ctx); err != nil {
		return err
	}
	s.revision = revision
	return nil
}

// Ready fails unless a load balancer should send requests here.
func (s *Server) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if s.Repo.Ping(ctx) != nil {
		return problem.Newf(problem.Transient, "the hub cannot reach its repository")
	}
	s.Refresh(ctx)
	for _, n := range s.Nodes() {
		if n.Name == s.Node && n.State != cluster.Ready {
			words := map[string]string{cluster.Waiting: "a standby", cluster.Down: "joining"}
			return problem.Newf(problem.Transient, "the node %s is %s", n.Name, cmp.Or(words[n.State], n.State))
		}
	}
	return nil
}

func (s *Server) node(name string) (Node, error) {
	for _, n := range s.Nodes() {
		if n.Name == name {
			return n, nil
		}
	}
	return Node{}, problem.Missing("node", name).Fixf("see millrace cluster")
}

// Drain has a node give its channels to the others and fail /readyz, until it is resumed or started again.
func (s *Server) Drain(ctx context.Context, name string, drain bool) error {
	if _, err := s.node(name); err != nil {
		return err
	}
	return s.cluster.SetDraining(ctx, name, drain)
}

// RemoveNode forgets a node that is down, and lets other nodes take the channels that were pinned to it.
func (s *Server) RemoveNode(ctx context.Context, name string) error {
	n, err := s.node(name)
	if err != nil {
		return err
	}
	if n.State != cluster.Down || s.Repo.Lease().Life.Err() != nil {
		return fmt.Errorf("%w, as the node is up. Fix: stop it first", ErrConflict)
	}
	for _, h := range s.Hubs() {
		pinned, err := h.pins.All(ctx)
		for channel, node := range pinned {
			if err == nil && node == name {
				err = h.pins.Delete(ctx, channel)
			}
		}
		if err != nil {
			return err
		}
	}
	return s.cluster.Remove(ctx, name)
}
