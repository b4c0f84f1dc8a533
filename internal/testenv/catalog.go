package testenv

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// RESTCatalog starts SeaweedFS, and returns the URLs of its Iceberg REST catalog and of an empty store in its S3.
func RESTCatalog(t testing.TB) (catalog, store string) {
	t.Helper()
	NeedsServer(t)
	s, ports, err := newSeaweedFS()
	t.Cleanup(started(t, s, err).Remove)
	endpoint := "http://" + address(ports["s3.port"])
	return "http://" + address(s.Port), "s3://bucket/lake?use_path_style=true&endpoint=" + endpoint
}

// identities let S3's clients sign their requests, and the catalog's send none.
const identities = `{"identities": [{"name": "anonymous", "actions": ["Admin"]},
	{"name": "admin", "actions": ["Admin"], "credentials": [{"accessKey": "admin", "secretKey": "` + Password + `"}]}]}`

func newSeaweedFS() (_ *Server, ports map[string]int, _ error) {
	bin := filepath.Join(toolsDir(), "seaweedfs", "bin")
	if _, err := os.Stat(filepath.Join(bin, "weed")); err != nil {
		return nil, nil, fmt.Errorf("seaweedfs is %w", ErrMissing)
	}
	s, err := newFolder("seaweedfs", bin)
	if err != nil {
		return nil, nil, err
	}
	args := []string{
		"mini", "-dir=" + s.Dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-admin.ui=false", "-webdav=false",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-s3.config=s3.json",
		fmt.Sprint("-s3.port.iceberg=", s.Port),
	}
	ports = map[string]int{}
	for _, service := range []string{"master", "volume", "filer", "s3", "admin"} {
		for _, flag := range []string{service + ".port", service + ".port.grpc"} {
			if ports[flag], err = FreePort(); err != nil {
				return nil, nil, err
			}
			args = append(args, fmt.Sprintf("-%s=%d", flag, ports[flag]))
		}
	}
	c := s.Command("weed", args...)
	c.Env = []string{"HOME=" + s.Dir}
	err = errors.Join(setS3Credentials(), os.WriteFile(filepath.Join(s.Dir, "s3.json"), []byte(identities), 0o644))
	if err == nil {
		err = s.launch(c, func() error { return answers(s.Port, "/v1/config") })
	}
	if err == nil {
		err = s.createBuckets(fmt.Sprintf("%s.%d", address(ports["master.port"]), ports["master.port.grpc"]))
	}
	if err != nil {
		s.Remove()
	}
	return s, ports, err
}

// createBuckets makes a plain one for the files, and the one in which the catalog keeps its entries.
func (s *Server) createBuckets(master string) error {
	shell := s.Command("weed", "shell", "-master="+master)
	shell.Env = []string{"HOME=" + s.Dir}
	shell.Stdin = strings.NewReader(
		"s3.bucket.create -name bucket\ns3tables.bucket -create -name warehouse -account 000000000000\n")
	_, err := outputOf(shell)
	return err
}

func answers(port int, path string) error {
	response, err := http.Get("http://" + address(port) + path)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
