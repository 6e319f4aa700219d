package clusterfile

import (
	"strings"
	"testing"
)

func TestHostListsTakeEveryForm(t *testing.T) {
	for list, want := range map[string]string{
		"":                                 "",
		" 192.0.2.1, 192.0.2.2:23 ,,gpu_1": "192.0.2.1 192.0.2.2:23 gpu_1",
		"[2001:DB8::1]:23,2001:db8::2":     "[2001:db8::1]:23 2001:db8::2",
		"[2001:db8::1],::ffff:192.0.2.1":   "2001:db8::1 192.0.2.1",
		"192.0.2.255-192.0.3.0":            "192.0.2.255 192.0.3.0",
		"192.0.2.4/31":                     "192.0.2.4 192.0.2.5",
		"ops@192.0.2.1-192.0.2.2:23":       "192.0.2.1:23 192.0.2.2:23",
		"10-0-0-1.example.com,m-1:22":      "10-0-0-1.example.com m-1",
	} {
		if hosts, err := ParseHosts(list); err != nil || ids(hosts) != want {
			t.Errorf("%q: got %q, %v", list, ids(hosts), err)
		}
	}
}

func TestBadHostListsSayWhatIsWrong(t *testing.T) {
	for list, want := range map[string]string{
		"3":                   "a count",
		"192.0.2.300":         "not an IP address",
		"192.0.2.011":         "leading zeros",
		"192.0.2.1-3":         "both ends in full",
		"192.0.2.3-192.0.2.1": "backwards",
		"192.0.2.1/24":        "one host or a subnet",
		"10.0.0.0/8":          "5,000",
		"-oProxyCommand=x":    "starts with a dash",
		"-l@a":                "not a user name",
		"a:0":                 "not a port",
		"a,A":                 "twice",
		"a;$(id)":             "not an IP address, a range or a host name",
		"fe80::1%eth0":        "zone",
		"0.0.0.0":             "not the address of a host",
		"me:hunter2@a":        "a password cannot",
	} {
		if _, err := ParseHosts(list); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: want %q, got %v", list, want, err)
		}
	}
}

func TestCompleteFillsOnlyWhatAHostLeavesOpen(t *testing.T) {
	c := mustParse(t, minimal+"  ssh: {port: 2200, keyFile: /k}\n")
	hosts, err := ParseHosts("a,me@corp@b:22")
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []SSH{
		{User: "root", DefaultUser: true, Port: 2200, KeyFile: "/k", HostKeys: AcceptNew},
		{User: "me@corp", Port: 22, KeyFile: "/k", HostKeys: AcceptNew},
	} {
		if got := c.Complete(c.Complete(hosts[i])).SSH; got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func FuzzParseHosts(f *testing.F) {
	f.Add("192.0.2.1-192.0.2.3,ops@a.example.com:23,[2001:db8::1]:22,192.0.2.8/30")
	f.Fuzz(func(t *testing.T, list string) {
		hosts, err := ParseHosts(list)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\x1b\r\n") {
				t.Fatalf("got %q", err)
			}
			return
		}
		for _, h := range hosts {
			if strings.HasPrefix(h.Address, "-") || strings.HasPrefix(h.SSH.User, "-") || strings.ContainsAny(h.Address, " '\"$`;") {
				t.Fatalf("got %+v", h)
			}
			if again, err := ParseHosts(h.ID()); err != nil || ids(again) != h.ID() {
				t.Fatalf("%q reads as %q, %v", h.ID(), ids(again), err)
			}
		}
	})
}

func TestOnlyMastersAreMarkedSchedulableAndKeepThatWhenWritten(t *testing.T) {
	text, err := mustParse(t, head+"  masters: [198.51.100.1, {address: 198.51.100.2-198.51.100.3, schedulable: true}]\n").Marshal()
	if err != nil {
		t.Fatal(err)
	}
	if m := mustParse(t, string(text)).Spec.Masters; m[0].Schedulable || !m[1].Schedulable || !m[2].Schedulable {
		t.Errorf("got:\n%s", text)
	}
	if _, err := tryParse(minimal + "  nodes: [{address: 198.51.100.8, schedulable: true}]\n"); err == nil || !strings.Contains(err.Error(), "198.51.100.8 is a worker") {
		t.Errorf("on a worker: got %v", err)
	}
}
