package assets

import (
	"context"
	"embed"

	"github.com/installer/installer/test/internal/process"
)

//go:embed source
var sources embed.FS

func source(name string) string {
	text, err := sources.ReadFile("source/" + name)
	if err != nil {
		panic(err) // The names are constants.
	}
	return string(text)
}

func script(ctx context.Context, name string, args ...string) error {
	return process.Feed(ctx, source(name), "sh", append([]string{"-s", "--"}, args...)...)
}
