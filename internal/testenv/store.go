package testenv

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
)

// Stores are the kinds that Store makes.
var Stores = []string{"folder", "s3", "azblob", "ftp", "ftps", "sftp"}

var azureKey = base64.StdEncoding.EncodeToString([]byte(Password))

// Store returns an empty store. Its credentials are in the URL, or in this process's environment.
func Store(t testing.TB, kind string) string {
	t.Helper()
	if kind == "folder" {
		return filepath.Join(t.TempDir(), "a folder", "log")
	}
	NeedsServer(t)
	s := share(kind, func() *Server {
		s, err := newStoreServer(kind)
		return started(t, s, err)
	})
	name := fmt.Sprint("store", serial.Add(1))
	host := address(s.Port)
	switch kind {
	case "s3":
		return "s3://bucket/" + name + "?use_path_style=true&endpoint=http://" + host
	case "azblob":
		return "azblob://bucket/" + name
	case "ftp":
		return "ftp://anonymous:" + Password + "@" + host + "/in/" + name
	case "ftps":
		return "ftps://anonymous:" + Password + "@" + host + "/in/" + name + "?ca=" + filepath.Join(s.Dir, "tls.pem")
	}
	return fmt.Sprintf("sftp://%s@%s%s/%s?key=%s/key&known_hosts=%[5]s/known_hosts", s.user(), host, s.DataDir(), name,
		s.Dir)
}

// NewBucket starts MinIO, and returns the URL of a store in it.
func NewBucket() (*Server, string, error) {
	s, err := newStoreServer("s3")
	if err != nil {
		return nil, "", err
	}
	return s, "s3://bucket?use_path_style=true&endpoint=http://" + address(s.Port), nil
}

func (s *Server) user() string {
	if s.owner != nil {
		return "nobody"
	}
	me, _ := user.Current()
	return me.Username
}

func newStoreServer(kind string) (*Server, error) {
	program := filepath.Join(toolsDir(), map[string]string{
		"s3":     "minio/bin/minio",
		"azblob": "azurite/node_modules/.bin/azurite-blob",
		"ftp":    "debian/usr/sbin/vsftpd",
		"ftps":   "debian/usr/sbin/vsftpd",
		"sftp":   "debian/usr/sbin/sshd",
	}[kind])
	if _, err := os.Stat(program); err != nil {
		return nil, fmt.Errorf("%s is %w", filepath.Base(program), ErrMissing)
	}
	s, err := newFolder(kind, "/usr/bin")
	if err != nil {
		return nil, err
	}
	var args, env []string
	port := strconv.Itoa(s.Port)
	switch kind {
	case "s3":
		err = setS3Credentials()
		args = []string{"server", s.DataDir(), "--address", address(s.Port), "--quiet"}
		env = []string{
			"MINIO_ROOT_USER=admin", "MINIO_ROOT_PASSWORD=" + Password, "MINIO_UPDATE=off", "MINIO_BROWSER=off",
			"MINIO_CI_CD=1",
		}
	case "azblob":
		err = setenv("AZURE_STORAGE_ACCOUNT", "account", "AZURE_STORAGE_KEY", azureKey, "AZURE_STORAGE_DOMAIN",
			address(s.Port), "AZURE_STORAGE_PROTOCOL", "http", "AZURE_STORAGE_IS_LOCAL_EMULATOR", "true")
		args = []string{
			"--blobHost", "127.0.0.1", "--blobPort", port, "--inMemoryPersistence", "--silent",
			"--skipApiVersionCheck", "--disableTelemetry",
		}
		env = []string{"AZURITE_ACCOUNTS=account:" + azureKey}
		s.owner = nil // node may lie in root's home
	case "sftp":
		args, err = s.configureSSH()
	default:
		args, err = s.configureFTP()
	}
	c := s.Command("env", append([]string{program}, args...)...)
	c.Env = append(c.Env, append(env, "HOME="+s.Dir)...)
	err = errors.Join(err,
		s.asOwner("mkdir", "-p", filepath.Join(s.DataDir(), "bucket"), filepath.Join(s.DataDir(), "in")))
	if err == nil {
		err = s.launch(c, s.serves)
	}
	if err != nil {
		s.Remove()
	}
	return s, err
}

// setS3Credentials also keeps the client from looking for others on the network.
func setS3Credentials() error {
	return setenv("AWS_ACCESS_KEY_ID", "admin", "AWS_SECRET_ACCESS_KEY", Password, "AWS_REGION", "us-east-1",
		"AWS_EC2_METADATA_DISABLED", "true")
}

func setenv(pairs ...string) (err error) {
	for i := 0; i < len(pairs); i += 2 {
		err = errors.Join(err, os.Setenv(pairs[i], pairs[i+1]))
	}
	return err
}

func (s *Server) serves() error {
	c, err := net.Dial("tcp", address(s.Port))
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	switch s.Engine {
	case "s3":
		status := 0
		if _, err = fmt.Fprint(c, "GET /minio/health/cluster HTTP/1.0\r\n\r\n"); err == nil {
			_, err = fmt.Fscanf(c, "HTTP/1.0 %d", &status)
			if status != 200 {
				err = errors.New("not ready")
			}
		}
	case "azblob":
		var client *azblob.Client
		client, err = azblob.NewClientFromConnectionString("AccountName=account;AccountKey="+azureKey+
			";BlobEndpoint=http://"+address(s.Port)+"/account", nil)
		if err == nil {
			_, err = client.CreateContainer(context.Background(), "bucket", nil)
		}
	}
	return err
}

func (s *Server) configureSSH() (args []string, _ error) {
	for _, key := range []string{"key", "host_key"} {
		if err := s.asOwner("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key); err != nil {
			return nil, err
		}
	}
	public, err := os.ReadFile(filepath.Join(s.Dir, "host_key.pub"))
	if err == nil {
		err = os.WriteFile(filepath.Join(s.Dir, "known_hosts"), fmt.Appendf(nil, "[127.0.0.1]:%d %s", s.Port, public),
			0o644)
	}
	args = []string{"-D", "-e", "-f", "/dev/null", "-h", filepath.Join(s.Dir, "host_key")}
	for _, option := range []string{
		"ListenAddress " + address(s.Port), "AuthorizedKeysFile " + s.Dir + "/key.pub", "Subsystem sftp internal-sftp",
		"StrictModes no", "UsePAM yes", "KbdInteractiveAuthentication no", "PidFile none", "MaxStartups 100",
	} {
		args = append(args, "-o", option)
	}
	return args, err
}

func (s *Server) configureFTP() (args []string, _ error) {
	for _, option := range []string{
		"listen=YES", "listen_address=127.0.0.1", fmt.Sprint("listen_port=", s.Port), "run_as_launching_user=YES",
		"seccomp_sandbox=NO", "isolate=NO", "isolate_network=NO", "max_per_ip=0",
		"anonymous_enable=YES", "ftp_username=" + s.user(), "secure_chroot_dir=" + s.Dir, "anon_root=" + s.DataDir(),
		"write_enable=YES", "anon_upload_enable=YES", "anon_mkdir_write_enable=YES", "anon_other_write_enable=YES",
		"anon_world_readable_only=NO",
	} {
		args = append(args, "-o"+option)
	}
	if s.Engine == "ftp" {
		return args, nil
	}
	file := filepath.Join(s.Dir, "tls.pem")
	return append(args, "-ossl_enable=YES", "-oallow_anon_ssl=YES", "-oforce_anon_logins_ssl=YES",
			"-oforce_anon_data_ssl=YES", "-ossl_ciphers=HIGH", "-orsa_cert_file="+file),
		Certificate(file)
}

// Certificate writes one for 127.0.0.1 that is its own authority, and its key, into one file.
func Certificate(file string) error {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		NotAfter:     time.Now().Add(24 * time.Hour),
		IPAddresses:  []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	secret, _ := x509.MarshalPKCS8PrivateKey(key)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})...)
	return errors.Join(err, os.WriteFile(file, text, 0o644))
}
