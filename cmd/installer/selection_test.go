package main

import "testing"

func TestEveryCommandChoosesHostsInOneWay(t *testing.T) {
	sandbox(t)
	write(t, "Clusterfile", minimal+"  pools: [{name: gpu}, {name: web}, {name: empty}]\n"+
		"  nodes: ['127.0.0.2:1', {address: '127.0.0.3:1', pool: gpu}, {address: '127.0.0.4:1', pool: web}]\n")
	const want = "would run on 127.0.0.3:1\nwould run on 127.0.0.4:1\n"
	if got := expect(t, "exec --dry-run --pool gpu,web -- true", "", 0, want); got != want {
		t.Errorf("got\n%s", got)
	}
	for line, want := range map[string]string{
		"exec --pool gpus -- true":            `did you mean "gpu"?`,
		"exec --pool empty -- true":           "no host in the pool empty",
		"copy --pool= a /a":                   "--pool",
		"apply --pool gpu,":                   "--pool has an empty name",
		"apply --pool gpus":                   `did you mean "gpu"?`,
		"apply --hosts=":                      "--hosts",
		"apply --pool gpu --masters-only":     "give only one of",
		"apply --nodes-only --prune":          "--prune is for the whole cluster",
		"join --nodes 127.0.0.5:1 --pool b":   "no such pool",
		"join --nodes 127.0.0.3:1 --pool web": "to move it",
	} {
		expect(t, line, "", exitUsage, want)
	}
}
