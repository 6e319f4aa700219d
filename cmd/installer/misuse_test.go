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
		"upgrade":                            "set spec.kubernetes",
		"init -m a --name My_Prod":           "Error: --name: ",
		"init -m a --user a/b":               "Error: --user: ",
		"init -m a --password-env 1-":        "Error: --password-env: ",
		"plan":                               "installer apply --dry-run",
		"init --masters a b":                 "commas and no spaces",
		"init --masters --nodes b":           "--masters has no value",
		"init -masters a":                    "two dashes",
		"init -f - -m a -p 2222":             "--port",
		"init -f - -m a --kubernetes 1.37":   "such as v1.37.3",
		"backup -o prod.backup":              "use --out",
		"render -o rendered":                 "use --out",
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

func TestInitKeepsTheSubnetsOffTheHostsAndItsLinesShort(t *testing.T) {
	for hosts, want := range map[string]string{
		"-m 192.0.2.11":               "\n  #   serviceSubnet: 10.96.0.0/12\n",
		"-m 10.100.0.11":              "\n    serviceSubnet: 172.29.0.0/16\n",
		"-m 10.244.0.1 -n 172.29.0.1": "\n    podSubnet: 100.64.0.0/16\n",
	} {
		for line := range strings.SplitSeq(expect(t, "init -f - "+hosts, "", 0, want), "\n") {
			if len(line) > 80 {
				t.Errorf("too wide: %s", line)
			}
		}
	}
}

func TestAVariableInPlaceOfAPasswordGetsAWarning(t *testing.T) {
	for password, warns := range map[string]bool{"${PW}": true, "$SSH_PASSWORD": true, "$ecret": false} {
		var stdout, stderr strings.Builder
		file := strings.NewReader(strings.Replace(minimal, "hunter2", "'"+password+"'", 1))
		if code := run(strings.Fields("validate -f -"), file, &stdout, &stderr); code != 0 || strings.Contains(stderr.String(), "not expanded") != warns {
			t.Errorf("%s: exit %d:\n%s", password, code, &stderr)
		}
	}
}

func TestInitsAdviceCanBePasted(t *testing.T) {
	sandbox(t)
	expect(t, "init -m a -f it's", "", 0, `installer check -f 'it'\''s'`)
}

func TestAWorkerIsNoSurvivor(t *testing.T) {
	sandbox(t)
	write(t, "Clusterfile", minimal+"  nodes: ['127.0.0.2:1']\n")
	expect(t, "restore --from-survivor 127.0.0.2:1", "", exitUsage, "127.0.0.2:1 is a worker")
}
