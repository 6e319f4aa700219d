package suite

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/test/internal/process"
)

// Scenario is a test of test/e2e. Its key changes with anything that can affect it.
type Scenario struct{ Name, Key string }

// Settings returns what affects scenarios apart from the code: the compiler, and the variables that change what a lab runs.
func Settings(ctx context.Context, root string) ([]string, error) {
	compiler, err := process.Output(process.Command(ctx, "go", "-C", root, "env", "GOVERSION", "GOFLAGS", "GOEXPERIMENT"))
	settings := []string{compiler}
	for _, name := range []string{"LAB_KUBERNETES", "LAB_ACCEL", "LAB_COLD_CACHE"} {
		settings = append(settings, name+"="+os.Getenv(name))
	}
	return settings, err
}

// Scenarios lists the code's scenarios in the order of go test. Of their own package, each one's key covers only
// the declarations that it uses, so that a fix to one scenario does not cost the others' passes.
func (c Code) Scenarios(settings []string) ([]Scenario, error) {
	shared := sha256.New()
	fmt.Fprintf(shared, "%q\n", settings)
	var all declarations
	for _, name := range slices.Sorted(maps.Keys(c)) {
		file := c[name]
		if path.Dir(name) != scenarioDir || !strings.HasSuffix(name, ".go") {
			fmt.Fprintf(shared, "%q %t %x\n", name, file.Executable, sha256.Sum256(file.Content))
			continue
		}
		declared, err := parseDeclarations(name, file.Content)
		if err != nil {
			return nil, err
		}
		all = append(all, declared...)
	}
	var scenarios []Scenario
	for _, d := range all {
		if d.scenario {
			key := sha256.Sum256(fmt.Appendf(shared.Sum(nil), "%q", all.usedBy(d.names[0])))
			scenarios = append(scenarios, Scenario{d.names[0], fmt.Sprintf("%x", key[:16])})
		}
	}
	return scenarios, nil
}
