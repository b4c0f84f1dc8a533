//go:build (linux && !ppc64) || darwin || windows

package main

import "github.com/millrace/millrace/internal/connector/sqlite"

func init() { drivers = append(drivers, sqlite.Driver) }
