package auth

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xdg-go/scram"

	"github.com/millrace/millrace/internal/repository"
)

const annsPassword = "ann's own password"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serviceWithAnn(t *testing.T) *Service {
	repo, err := repository.Open(t.Context(), filepath.Join(t.TempDir(), "repository.db"), make([]byte, 32), "")
	must(t, err)
	t.Cleanup(repo.Close)
	s := New(repo, nil, nil)
	_, err = s.SetUser(t.Context(), "ann", annsPassword, new(true))
	must(t, err)
	return s
}

// prove plays a client. It returns the proof, and the salt and the iterations that the server has told.
func prove(t *testing.T, s *Service, name, password string) (proof, factors string) {
	server, err := s.Challenge(t.Context(), name)
	must(t, err)
	client, err := scram.SHA256.NewClient("", password, "")
	must(t, err)
	conversation := client.NewConversation()
	first, err := conversation.Step("")
	must(t, err)
	salted, err := server.Step(first)
	must(t, err)
	last, err := conversation.Step(salted)
	must(t, err)
	_, _ = server.Step(last) // the proof tells
	_, factors, _ = strings.Cut(salted, ",")
	return server.Proof(), factors
}

func TestAProofLastsAsLongAsItsPassword(t *testing.T) {
	s := serviceWithAnn(t)
	proof, _ := prove(t, s, "ann", annsPassword)
	for _, c := range []struct {
		password string
		want     error
	}{{annsPassword, nil}, {"another password", ErrDenied}} {
		_, err := s.SetUser(t.Context(), "ann", c.password, nil)
		must(t, err)
		if _, err := s.SignInByProof(t.Context(), "here", "ann", proof); !errors.Is(err, c.want) {
			t.Errorf("after %q was set: %v", c.password, err)
		}
	}
}

func TestAProofIsNoPassword(t *testing.T) {
	s := serviceWithAnn(t)
	proof, _ := prove(t, s, "ann", annsPassword)
	_, err := s.SignInByProof(t.Context(), "here", "ann", proof)
	must(t, err)
	if _, err := s.SignIn(t.Context(), "here", "ann", proof); !errors.Is(err, ErrDenied) {
		t.Error(err)
	}
}

func TestWrongProofsAreLimited(t *testing.T) {
	s := serviceWithAnn(t)
	wrong, _ := prove(t, s, "ann", "a guess")
	for range maxFailuresPerName {
		if _, err := s.SignInByProof(t.Context(), "here", "ann", wrong); !errors.Is(err, ErrDenied) {
			t.Fatal(err)
		}
	}
	right, _ := prove(t, s, "ann", annsPassword)
	if _, err := s.SignInByProof(t.Context(), "here", "ann", right); !errors.Is(err, ErrLimited) {
		t.Error(err)
	}
}

func TestAChallengeDoesNotTellWhoIsAUser(t *testing.T) {
	s := serviceWithAnn(t)
	_, ofUser := prove(t, s, "ann", annsPassword)
	proof, ofStranger := prove(t, s, "bob", annsPassword)
	_, again := prove(t, s, "bob", annsPassword)
	if proof != "" || ofStranger != again || ofStranger == ofUser || len(ofStranger) != len(ofUser) {
		t.Errorf("proof %q with %s, then %s; a user has %s", proof, ofStranger, again, ofUser)
	}
}

// A salt that came from a user's verifier would let anybody test guesses of that password offline. It would also change
// with the password, while the salts of the other users stay.
func TestAStrangersSaltDependsOnNoUser(t *testing.T) {
	s := serviceWithAnn(t)
	_, before := prove(t, s, "bob", annsPassword)
	for _, name := range []string{"ann", "aaron"} {
		_, err := s.SetUser(t.Context(), name, "another password", nil)
		must(t, err)
		otherNode := New(s.repo, nil, nil)
		if _, after := prove(t, otherNode, "bob", annsPassword); after != before {
			t.Errorf("%s became %s with a password for %s", before, after, name)
		}
	}
	if _, elsewhere := prove(t, serviceWithAnn(t), "bob", annsPassword); elsewhere == before {
		t.Error("another repository has the same salt")
	}
}

func TestAPasswordOfTheLastReleaseGetsAVerifierWhenItIsUsed(t *testing.T) {
	s := serviceWithAnn(t)
	_, err := s.change(t.Context(), "ann", func(u *user) error {
		u.Verifier = nil
		return nil
	})
	must(t, err)
	if c, err := s.Challenge(t.Context(), "ann"); c != nil || err != nil {
		t.Fatal(c, err)
	}
	_, err = s.SignIn(t.Context(), "here", "ann", annsPassword)
	must(t, err)
	if proof, _ := prove(t, s, "ann", annsPassword); proof == "" {
		t.Error("there is no proof")
	}
}
