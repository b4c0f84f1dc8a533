package config

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// SchemaFile is the name by which a starter file refers to its schema.
const SchemaFile = "millrace.schema.json"

const starter = `# yaml-language-server: $schema=` + SchemaFile + `
#
#   millrace check --config FILE main
#   millrace sync  --config FILE main
#
# ${NAME} is a variable of the environment, and ${file:PATH} the text of a file.

locations:
  source:
%s
  target:
%s

channels:
  main:
    from: source
    to: target
    capture:
      method: auto         # or log, hash, cursor, xmin, table
      # max_deletes: 20%%   # hold back a poll that would delete more of a table
    integrate:
      mode: mirror         # or soft-delete, history, append
    tables:
      - "*"
      # - name: customers
      #   where: country == 'FR'
      #   exclude: [card]
      #   mask: {email: hash}
      # - name: orders
      #   capture: {method: cursor, cursor: updated_at}
      # - name: totals
      #   query: select customer_id, sum(total) as total from orders group by 1
      #   key: [customer_id]
`

// Starter returns a commented file for two URLs, and the variables that stand for their passwords.
func Starter(source, target string) (text string, variables []string) {
	location := func(address, variable string) string {
		password := ""
		if u, err := url.Parse(address); err == nil && u.Opaque == "" {
			_, given := u.User.Password()
			if query := u.Query(); given || query.Has("password") {
				query.Del("password")
				u.User, u.RawQuery = url.User(cmp.Or(u.User.Username(), query.Get("user"))), query.Encode()
				address, password, variables = u.String(), "\n    password: ${"+variable+"}", append(variables, variable)
			}
		}
		return "    url: " + strconv.Quote(strings.ReplaceAll(address, "${", "$${")) + password
	}
	text = fmt.Sprintf(starter, location(source, "SOURCE_PASSWORD"), location(target, "TARGET_PASSWORD"))
	return text, variables
}
