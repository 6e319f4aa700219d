package bench

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func runs(session int64, name string, side Side, size string, hosts int, times ...float64) (samples []Sample) {
	for _, took := range times {
		samples = append(samples, Sample{Session: time.Unix(session, 0), Series: name, Side: side, Size: size, Hosts: hosts, Seconds: took})
	}
	return samples
}

func TestRowsAreJudgedByMedians(t *testing.T) {
	baseline := runs(1, "install", Baseline, "3+3", 6, 100, 500, 90)
	for name, c := range map[string]struct {
		first, second []Sample
		want          string
	}{
		"a ratio at its limit is met":   {baseline, runs(1, "install", Ours, "3+3", 6, 999, 60, 1), "0.600: 60.00 s against 100.00 s | met"},
		"one over it is missed":         {baseline, runs(1, "install", Ours, "3+3", 6, 60, 62), "0.610: 61.00 s against 100.00 s | missed"},
		"other sizes are not compared":  {baseline, runs(1, "install", Ours, "1+1", 2, 1), "0.6 of the baseline |  | not measured"},
		"under means under":             {nil, runs(1, "noop-delayed", Ours, "3+3", 6, 3), "under 3 s | 3.00 s | missed"},
		"a later session replaces":      {runs(1, "noop-delayed", Ours, "3+3", 6, 9, 9, 9), runs(2, "noop-delayed", Ours, "3+3", 6, 1), "under 3 s | 1.00 s | met"},
		"growth follows the real sizes": {runs(1, "exec-few", Ours, "", 20, 1), runs(1, "exec", Ours, "", 100, 6), "6.0 times: 1.00 s to 6.00 s | missed"},
		"sides may be of two sessions":  {runs(1, "fanout", Baseline, "", 100, 560), runs(2, "fanout", Ours, "", 100, 28), "0.050: 28.00 s against 560.00 s | met"},
		"a no-op may not be slower":     {runs(1, "noop", Previous, "3+3", 6, 1), runs(1, "noop", Ours, "3+3", 6, 1.1), "1.100: 1.10 s against 1.00 s | missed"},
		"a small cluster is not large":  {nil, runs(1, "large", Ours, "3+14", 17, 1), "15 workers | 1.00 s, with 0 MB | missed"},
	} {
		if got := Report(append(c.first, c.second...)); !strings.Contains(got, c.want) {
			t.Errorf("%s: no %q in\n%s", name, c.want, got)
		}
	}
}

func TestBytesBeyondOneCopyAreSharedAmongTheFurtherHosts(t *testing.T) {
	one := Sample{Series: "one-copy", Side: Ours, Hosts: 1, OperatorBytes: 200e6}
	for total, want := range map[int64]string{225e6: "5.0 MB each: 225.0 MB in all, against 200.0 MB for one master | met", 226e6: "master | missed"} {
		if got := Report([]Sample{one, {Series: "bytes", Side: Ours, Hosts: 6, OperatorBytes: total}}); !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
}

func TestSamplesOfFormat1AreReadAndNewerOnesRefused(t *testing.T) {
	samples, err := Load("testdata/v1")
	if got := Report(samples); err != nil || !strings.Contains(got, "at most 12 | 13 | missed") || !strings.Contains(got, "Hardware: a made-up machine") {
		t.Errorf("got %v\n%s", err, got)
	}
	for text, want := range map[string]string{`{"version":2}`: "format 2", "{\"version\":1}\n{": "line 2"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, samplesFile), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestACheckCountsOnlyIfItExaminedEveryHost(t *testing.T) {
	const examined = `{"host":"m1","check":"programs","severity":"fail","message":"systemd is not running as process 1"}`
	if note, err := judgeFindings(`{"findings":[`+examined+`]}`, 1); note != "" || err != nil {
		t.Errorf("got %q, %v", note, err)
	}
	if _, err := judgeFindings(`{"findings":[`+examined+`,{"host":"n1","check":"programs","severity":"fail","message":"the checks could not run"}]}`, 2); err == nil {
		t.Error("a host that did not answer passed")
	}
	if note, _ := judgeFindings(`{"findings":[`+examined+`,{"host":"m1","check":"reachability","severity":"unknown"}]}`, 1); note == "" {
		t.Error("an untried port went unremarked")
	}
}
