// Millrace copies databases and keeps the copies current.
package main

import (
	"os"

	"github.com/millrace/millrace/internal/cli"
)

func main() { os.Exit(cli.Main()) }
