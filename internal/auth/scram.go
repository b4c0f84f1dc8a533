package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base32"
	"slices"

	"github.com/xdg-go/scram"
)

// verifier is what SCRAM-SHA-256 keeps of a password.
type verifier struct {
	Salt       string `json:"salt"`
	Iterations int    `json:"iterations"`
	StoredKey  []byte `json:"stored_key"`
	ServerKey  []byte `json:"server_key"`
}

// scramIterations are eight times PostgreSQL's. Each client repeats them as it connects, and some refuse over 100,000.
const scramIterations = 32_768

func newVerifier(password string) (*verifier, error) {
	factors := scram.KeyFactors{Salt: rand.Text(), Iters: scramIterations}
	client, err := scram.SHA256.NewClient("", password, "")
	if err != nil { // PostgreSQL's clients take a password as it is if SASLprep refuses it
		client, _ = scram.SHA256.NewClientUnprepped("", password, "") // it never fails
	}
	keys, err := client.GetStoredCredentialsWithError(factors)
	return &verifier{factors.Salt, factors.Iters, keys.StoredKey, keys.ServerKey}, err
}

// addVerifier stores a verifier for a password that has just been checked, unless the password has changed since.
func (s *Service) addVerifier(ctx context.Context, checked user, password string) error {
	v, err := newVerifier(password)
	if err != nil {
		return err
	}
	_, err = s.change(ctx, checked.Name, func(u *user) error {
		if u.Hash == checked.Hash {
			u.Verifier = v
		}
		return nil
	})
	return err
}

// Challenge is one sign-in by SCRAM-SHA-256.
type Challenge struct {
	*scram.ServerConversation
	storedKey []byte
}

// Proof is for SignInByProof. It is empty unless the client has shown that it knows the password.
func (c *Challenge) Proof() string {
	if !c.Valid() {
		return ""
	}
	return string(c.storedKey)
}

// Challenge returns nil while anybody has to send the password itself: a user of the directory, or one without a
// verifier. If the method depended on the name, it would tell who is a user.
func (s *Service) Challenge(ctx context.Context, name string) (*Challenge, error) {
	all, err := s.users.All(ctx)
	if err != nil {
		return nil, err
	}
	users := slices.DeleteFunc(sortedValues(all), func(u user) bool { return u.Hash == "" })
	lacksVerifier := func(u user) bool { return u.Verifier == nil }
	if s.directory != nil || len(users) == 0 || slices.ContainsFunc(users, lacksVerifier) {
		return nil, nil
	}
	key, err := s.decoyKey(ctx) // also for a user, so that timing does not tell who is one
	if err != nil {
		return nil, err
	}
	v := cmp.Or(all[name].Verifier, decoy(name, key))
	server, err := scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) {
		factors := scram.KeyFactors{Salt: v.Salt, Iters: v.Iterations}
		return scram.StoredCredentials{KeyFactors: factors, StoredKey: v.StoredKey, ServerKey: v.ServerKey}, nil
	})
	if err != nil {
		return nil, err
	}
	return &Challenge{ServerConversation: server.NewConversation(), storedKey: v.StoredKey}, nil
}

// decoy is a verifier that no password fits, for a name that has none. Its salt looks like any other, and is the same
// on each node and at each attempt.
func decoy(name, key string) *verifier {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(name))
	salt := base32.StdEncoding.EncodeToString(mac.Sum(nil))[:len(rand.Text())]
	return &verifier{Salt: salt, Iterations: scramIterations, StoredKey: []byte(rand.Text())}
}

// decoyKey returns the repository's random key for the salts of decoys, which the first call stores. Anybody may ask
// for such a salt, so the key must not come from a password.
func (s *Service) decoyKey(ctx context.Context) (string, error) {
	const name = "decoy"
	key, err := s.secrets.Get(ctx, name)
	if key != "" || err != nil {
		return key, err
	}
	err = s.withUsersLocked(ctx, func() (err error) {
		key, err = s.secrets.Get(ctx, name)
		if key != "" || err != nil {
			return err
		}
		key = rand.Text()
		return s.secrets.Put(ctx, name, key)
	})
	return key, err
}

// SignInByProof checks that the proof of a Challenge is still one of the user's password.
func (s *Service) SignInByProof(ctx context.Context, from, name, proof string) (Identity, error) {
	name = name[:min(len(name), maxName)]
	return s.signIn(ctx, from, name, "proof "+proof, func() (Identity, error) {
		u, err := s.users.Get(ctx, name)
		if err != nil {
			return Identity{}, err
		}
		if u.Verifier == nil || subtle.ConstantTimeCompare(u.Verifier.StoredKey, []byte(proof)) != 1 {
			return Identity{}, ErrDenied
		}
		return u.Identity, nil
	})
}
