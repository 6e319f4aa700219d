package main

import (
	"strings"
	"testing"
)

func TestAMistakeInTheCommandLineSaysWhatToTypeInstead(t *testing.T) {
	sandbox(t)
	for line, want := range map[string]string{
		"aply":                               "did you mean installer apply?",
		"aply --dry-run":                     "did you mean installer apply?",
		"upgrade":                            "did you mean installer apply?",
		"certs chek":                         "did you mean installer certs check?",
		"bundle biuld --out a":               "did you mean installer bundle build?",
		"help restor":                        "did you mean installer restore?",
		"apply --dryrun":                     "did you mean --dry-run?",
		"init --master a":                    "did you mean --masters?",
		"validate my.yaml":                   "installer validate -f Clusterfile",
		"restore prod.backup":                "installer restore --from prod.backup",
		"join":                               "join needs --masters or --nodes",
		"copy a":                             "copy needs TARGET",
		"exec":                               "exec needs COMMAND\n",
		"bundle inspect a b":                 `not also "b"`,
		"completion":                         "installer completion bash",
		"completion tcsh":                    "bash, zsh, fish",
		"apply -dry-run":                     "did you mean --dry-run?",
		"init --workers a":                   "did you mean --nodes?",
		"--version":                          "did you mean installer version?",
		"apply --wait 5":                     "such as 90s",
		"render --out=":                      "is blank",
		"restore --from a --from-survivor b": "only one of --from and --from-survivor",
		"backup --recipients-file nowhere":   "check the path",
		"validate -f .":                      "with -f",
	} {
		expect(t, line, "", exitUsage, want)
	}
}

func TestInitWarnsOfWhatValidateWould(t *testing.T) {
	var stdout, stderr strings.Builder
	code := run(strings.Fields("init -f - --masters 192.0.2.11,192.0.2.12"), nil, &stdout, &stderr)
	if code != 0 || !strings.Contains(stderr.String(), "warning:") || strings.Contains(stdout.String(), "warning:") {
		t.Errorf("exit %d:\n%s%s", code, &stdout, &stderr)
	}
}
