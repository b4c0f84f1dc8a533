package query

import (
	"context"
	"net"
	"regexp"
	"slices"
	"strings"
)

// authority finds the host in an address, or the first of several. A socket's path or a file has none.
var authority = regexp.MustCompile(`^[a-z0-9:]+://(\[[^\]/]+\]|[^/:,\[\s]+)`)

// IsLocal reports whether a URL may lead to other data on each server: a file, a socket, a loopback address, or a host
// that the driver takes from its environment. The address is that of the location which the URL opens.
func IsLocal(url, address string) bool {
	found := authority.FindStringSubmatch(strings.ToLower(address))
	if found == nil {
		return true
	}
	host := strings.Trim(found[1], "[].")
	if host == "" || !strings.Contains(strings.ToLower(url), host) {
		return true
	}
	if ip := net.ParseIP(host); ip != nil {
		return ip.IsLoopback() || ip.IsUnspecified() || ip.IsLinkLocalUnicast()
	}
	labels := strings.Split(host, ".")
	return slices.Contains(labels, "localhost") || host == "ip6-localhost" ||
		host == "host.docker.internal" || host == "host.containers.internal"
}

// unshared reports whether a cache is in a location that servers share, and yet has to be this server's alone.
func (v *view) unshared(f *footing) bool {
	local := func(name string) bool { return v.world.Locations[name].Local }
	return v.Cache.Location != "" && (local(v.Cache.Location) || slices.ContainsFunc(f.locations, local))
}

// dropCommonCache removes what earlier releases stored for an unshared cache, under a key that all servers had in
// common. A live cache would leave its replication slots behind.
func (v *view) dropCommonCache(ctx context.Context) {
	f, err := v.footing(ctx)
	if err != nil || !v.unshared(f) {
		return
	}
	common := &view{View: v.View, name: v.name, world: v.world, stands: f, commonKey: true}
	defer common.store.close()
	if err := common.clear(ctx, true); err != nil && ctx.Err() == nil {
		v.world.Log.Warn("an earlier cache of "+v.name+" may be left until the next start", "cause", err)
	}
}
