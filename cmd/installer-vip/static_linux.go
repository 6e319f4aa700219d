//go:build cgo

//go:debug netdns=go
package main

// The image holds no C library, and with cgo on, package net would link to one.
// The linker's warning about getaddrinfo is harmless: no name is ever looked up.

// #cgo LDFLAGS: -static
import "C"
