package warehouse

import (
	"context"
	"errors"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/aws/smithy-go"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/millrace/millrace/internal/problem"
)

// classifyCatalog turns the error of a call to the catalog into a problem.
func (w *Warehouse) classifyCatalog(err error) error {
	if p, classed := errors.AsType[*problem.Problem](err); classed && !errors.Is(err, ErrConflict) {
		return p
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrConflict):
		return &problem.Problem{
			Code:  problem.Transient,
			Cause: "another writer has just committed to a table in " + w.Address(),
			Err:   ErrConflict,
		}
	case w.Catalog.URL == "":
		return w.Classify(err)
	}
	cause := w.Catalog.Address() + ": " + w.withoutSecrets(err.Error())
	switch {
	case isDenial(err):
		return problem.Newf(problem.Config, "the catalog denies access: %s", cause).
			Fixf("check the credentials, and that they may create namespaces and tables, and commit to those")
	case errors.Is(err, rest.ErrOAuthError):
		return problem.Newf(problem.Transient, "no token was issued for the catalog %s", cause).
			Fixf("if that lasts, check the option oauth_url")
	case isRefusal(err):
		return problem.Newf(problem.Config, "the catalog refuses a request: %s", cause).
			Fixf("check the options catalog and warehouse, and that the catalog allows tables in %s", w.Store.Address())
	}
	return problem.Newf(problem.Transient, "the catalog has failed: %s", cause)
}

// withoutSecrets puts an error on one line. A server may quote what it was sent.
func (w *Warehouse) withoutSecrets(text string) string {
	for _, secret := range []string{w.Catalog.Token, w.Catalog.ClientSecret} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "…")
		}
	}
	text = strings.Join(strings.Fields(text), " ")
	return strings.ToValidUTF8(text[:min(len(text), 500)], "")
}

func isDenial(err error) bool {
	if refusal, is := errors.AsType[*pgconn.PgError](err); is {
		const invalidAuthorization, insufficientPrivilege = "28", "42501"
		return strings.HasPrefix(refusal.Code, invalidAuthorization) || refusal.Code == insufficientPrivilege
	}
	if refusal, is := errors.AsType[smithy.APIError](err); is {
		denials := []string{"AccessDeniedException", "UnrecognizedClientException", "InvalidSignatureException"}
		return slices.Contains(denials, refusal.ErrorCode())
	}
	if errors.Is(err, rest.ErrOAuthError) {
		return oauthRefusal.MatchString(err.Error())
	}
	return isAny(err, rest.ErrUnauthorized, rest.ErrForbidden)
}

// oauthRefusal matches OAuth's codes of refusal. The library has one error for those and for outages.
var oauthRefusal = regexp.MustCompile(
	`\b(invalid_(request|client|grant|scope)|unauthorized_client|unsupported_grant_type|access_denied)\b`)

// isRefusal reports whether the catalog will answer the same again.
func isRefusal(err error) bool {
	if refusal, is := errors.AsType[*pgconn.PgError](err); is {
		const noSuchDatabase, syntaxOrAccess = "3D000", "42"
		return refusal.Code == noSuchDatabase || strings.HasPrefix(refusal.Code, syntaxOrAccess)
	}
	if refusal, is := errors.AsType[smithy.APIError](err); is {
		return refusal.ErrorCode() == "InvalidInputException" || refusal.ErrorCode() == "ValidationException"
	}
	return errors.Is(err, rest.ErrBadRequest)
}

func isOutage(err error) bool {
	_, isNetwork := errors.AsType[net.Error](err)
	return isNetwork || isAny(err, rest.ErrServerError, rest.ErrServiceUnavailable, context.DeadlineExceeded, io.EOF)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
