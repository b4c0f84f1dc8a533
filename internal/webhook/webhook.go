// Package webhook calls a URL that a user has given. Its errors never quote the URL, as that is a secret.
package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// Call sends a value as JSON, or for nil no body. It fails unless the answer has a status of 2xx.
func Call(ctx context.Context, timeout time.Duration, method, address string, value any) (err error) {
	var body []byte
	if value != nil {
		if body, err = json.Marshal(value); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("its URL cannot be read")
	}
	request.Header.Set("Content-Type", "application/json")
	// A redirect would turn a POST into a GET that looks like success.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := http.Client{Timeout: timeout, CheckRedirect: stay}
	response, err := client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the URL
	}
	_ = response.Body.Close() // the status says all
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	return nil
}
