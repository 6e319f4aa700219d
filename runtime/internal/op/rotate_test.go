package op_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

func (c command) rotating(o op.Rotate) command {
	c.name, c.own, c.tokensMayEnd = "rotate", func() op.Operation { return new(o) }, o.Now
	return c
}

func rotate(listed string, kind record.KeyKind) command {
	return apply(listed).rotating(op.Rotate{Of: kind})
}

func rotateUntil(listed string, kind record.KeyKind, stage record.Stage) command {
	return apply(listed).rotating(op.Rotate{Of: kind, StopAfter: stage})
}

// wantRotated fails if anything still has, or accepts, a key that m1 had before.
func (w *world) wantRotated(t reporter, before *world, kind record.KeyKind, listed string) {
	t.Helper()
	for _, path := range render.KeyPaths(kind) {
		old := strings.Split(before.host("m1").Files[path], "\n")[1]
		if kind == record.EncryptionKey {
			old = before.host("m1").field(path, "secret")[1:44]
		}
		for _, name := range strings.Fields(listed) {
			for program, files := range w.host(name).Loaded {
				if strings.Contains(w.host(name).Files[path]+files[path], old) && slices.Contains(must(render.New(parse(fileText(listed)))).Programs().KeyReaders(kind), program) {
					t.Fatalf("%s on %s still has the old %s", program, name, path)
				}
			}
		}
	}
	m1 := w.host("m1")
	switch keys := m1.clusterRecord().Keys; {
	case keys.Rotation != nil || keys.Rotated[kind].At.IsZero():
		t.Fatalf("the record has %+v", keys)
	case m1.ca() != firstPEM(m1.ca()) || m1.has(render.SignerPath):
		t.Fatalf("m1 has two CAs")
	case w.SystemCA != m1.ca() || w.ProxyCA != m1.Files[pkiDir+"front-proxy-ca.crt"] || w.Watched.OperatorCA != m1.ca():
		t.Fatalf("pods or the operator trust other CAs than m1")
	}
	if faults := w.distrust(false); len(faults) > 0 {
		t.Fatalf("%s", strings.Join(faults, "\n"))
	}
}

func TestEveryStepOfARotationFailsInTurnAndNoPeerIsEverDistrusted(t *testing.T) {
	for name, c := range map[string]struct {
		listed string
		asked  op.Rotate
	}{
		"the CAs":                  {three, op.Rotate{Of: record.CAs}},
		"the CAs of one master":    {"m1", op.Rotate{Of: record.CAs}},
		"the token key":            {three, op.Rotate{Of: record.TokenKey}},
		"the token key at once":    {"m1 w1", op.Rotate{Of: record.TokenKey, Now: true}},
		"the key for Secrets":      {three, op.Rotate{Of: record.EncryptionKey}},
		"one master's for Secrets": {"m1", op.Rotate{Of: record.EncryptionKey}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			start, command := built(t, c.listed).watch(), apply(c.listed).rotating(c.asked)
			killEverywhere(t, start, must(start.plan(command)), func(at reporter, w *world, killed plan.Step) {
				// One master's word that it has ended is enough, and any run tells the others.
				if plan.Is[step.EndRotation](killed) {
					w.do(at, apply(c.listed))
				} else {
					w.do(at, command)
				}
				w.wantRotated(at, start, c.asked.Of, c.listed)
				w.wantSettled(at, apply(c.listed))
			})
		})
	}
}

func TestApplyRenewsTheTokensThatARotationHasLeftWithADroppedKey(t *testing.T) {
	t.Parallel()
	const listed = "m1 w1"
	now := apply(listed).rotating(op.Rotate{Of: record.TokenKey, Now: true})
	for name, rotated := range map[string]func(*testing.T, *world){
		"killed as it drops the key": func(t *testing.T, w *world) { w.failAt(t, now, "refresh-tokens", "m1", 0) },
		"a restore has missed a worker": func(t *testing.T, w *world) {
			from := w.backup(t, listed)
			w.do(t, now)
			watching, later := w.Watched, w.host("w1").TokenKey
			w.Watched = nil
			w.do(t, restore(listed, from))
			w.Watched = watching
			w.host("m1").TokenKey, w.host("w1").TokenKey = tokenKeys(w.host("m1"))[0], later
		},
		"a worker was cut off": func(t *testing.T, w *world) {
			old := w.host("w1").TokenKey
			w.do(t, now)
			w.host("w1").TokenKey = old
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := built(t, listed).watch()
			rotated(t, w)
			old := w.host("w1").TokenKey
			if got := changes(must(w.plan(apply(listed)))); !strings.Contains(got, "refresh-tokens w1 ! restarts kubelet, while its pods run on; restart-pods") {
				t.Errorf("the plan is: %s", got)
			}
			w.do(t, apply(listed))
			if got := w.host("w1").TokenKey; got == old || got != tokenKeys(w.host("m1"))[0] {
				t.Errorf("w1's pods have tokens of %q", got)
			}
			w.wantSettled(t, apply(listed))
		})
	}
}

func TestOnlyAKeyThatIsDroppedAtOnceRestartsTheSystemsPods(t *testing.T) {
	w := built(t, "m1 w1")
	for _, now := range []bool{false, true} {
		if got := changes(must(w.plan(apply("m1 w1").rotating(op.Rotate{Of: record.TokenKey, Now: now})))); strings.Contains(got, "restart-pods") != now {
			t.Errorf("with now=%t, the plan is: %s", now, got)
		}
	}
}

func TestARotationRestartsTheAPIServersClientsWithIt(t *testing.T) {
	for _, kind := range record.KeyKinds() {
		s := stepOf(t, must(built(t, "m1").plan(rotate("m1", kind))), "rotate-keys", "m1")
		if !strings.Contains(s.Disrupts, "kube-scheduler") || !strings.Contains(s.Disrupts, "kube-controller-manager") {
			t.Errorf("a rotation of the %s %s", kind, s.Disrupts)
		}
	}
}

func TestApplyAndJoinKeepTheTrustOfARotationThatWasKilled(t *testing.T) {
	t.Parallel()
	for _, kind := range record.KeyKinds() {
		start, command := built(t, "m1 m2 w1").watch(), rotate("m1 m2 w1", kind)
		p := must(start.plan(command))
		for i, s := range p.Steps() {
			if !plan.Is[*step.RotateKeys](s) || s.Node.Name == "m2" {
				continue
			}
			at, w := prefixed{t, fmt.Sprintf("%q on %s was killed", s, s.Node.Name)}, start.clone(t)
			_, _ = w.try(at, p, fault{i, 2}, 1) // It fails by design.
			const grown = "m1 m2 m3 w1 w2"
			w.do(at, apply(grown))
			w.wantCluster(at, grown)
			w.do(at, rotate(grown, kind))
			w.wantRotated(at, start, kind, grown)
		}
	}
}

func TestARotationCoversTheLocalRegistry(t *testing.T) {
	t.Parallel()
	start := built(t, "")
	start.do(t, onSite(apply(three)))
	command := onSite(apply(three)).rotating(op.Rotate{Of: record.CAs})
	p := must(start.watch().plan(command))
	for i, s := range p.Steps() {
		if plan.Is[step.SetRegistries](s) {
			w := start.clone(t)
			_, _ = w.try(t, p, fault{i, 0}, 1) // It fails by design.
			w.do(t, command)
			w.wantRotated(t, start, record.CAs, three)
			w.wantSettled(t, onSite(apply(three)))
		}
	}
}

func TestRotationsFollowEachOtherAndPodsKeepTheAPI(t *testing.T) {
	w := built(t, "m1 w1").watch()
	for _, kind := range slices.Concat(record.KeyKinds(), record.KeyKinds()[:2]) {
		before := w.clone(t)
		w.do(t, rotate("m1 w1", kind))
		w.wantRotated(t, before, kind, "m1 w1")
	}
	w.do(t, renew("m1 w1"))
	w.wantCluster(t, "m1 w1")
}

func TestAWorkerThatWasOffCatchesUpAtTheNextApply(t *testing.T) {
	const listed = "m1 w1 w2"
	start := built(t, listed).watch()
	w := start.clone(t)
	off("w2")(t, w)
	wantWarning(t, must(w.plan(rotate(listed, record.CAs))), "w2 (192.0.2.22) is left out")
	w.do(t, rotate(listed, record.CAs))
	w.do(t, rotate(listed, record.CAs))
	watching := w.Watched
	w.Watched, w.host("w2").Off = nil, false
	w.do(t, apply(listed))
	w.Watched = watching
	w.wantRotated(t, start, record.CAs, listed)
	w.wantCluster(t, listed)
}

func wantWarning(t *testing.T, p planned, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(p.Warnings, "\n"), part) {
			t.Errorf("no warning has %q:\n%s", part, strings.Join(p.Warnings, "\n"))
		}
	}
}

func TestABackupFromBeforeARotationRestoresItsKeys(t *testing.T) {
	t.Parallel()
	for _, kind := range record.KeyKinds() {
		for name, mishap := range map[string]func(reporter, *world){"live masters": func(reporter, *world) {}, "blank masters": reimaged("m1", "m2", "m3")} {
			at, w := prefixed{t, string(kind) + " on " + name}, built(t, three).watch()
			from, old := w.backup(at, three), w.host("m1").clone()
			w.do(at, rotate(three, kind))
			watching := *w.Watched
			w.Watched = nil
			mishap(at, w)
			p := must(w.plan(restore(three, from)))
			if name == "live masters" || kind != record.EncryptionKey {
				wantWarning(t, p, "brings the old "+kind.Noun()+" back")
			}
			if restarts := slices.ContainsFunc(p.Steps(), plan.Is[*step.RotateKeys]); restarts != (kind != record.EncryptionKey) {
				at.Fatalf("the worker's kubelet restarts: %t\n%s", restarts, show(p))
			}
			w.do(at, restore(three, from))
			w.wantCluster(at, three)
			if w.host("w1").ca() != old.ca() || w.host("m3").Files[pkiDir+"sa.key"] != old.Files[pkiDir+"sa.key"] {
				at.Fatalf("the old keys are not back")
			}
			w.watch().Watched.AppCA = watching.AppCA
			again := w.clone(t)
			w.do(at, rotate(three, record.CAs))
			w.wantRotated(at, again, record.CAs, three)
		}
	}
}

func TestARestoreThatIsKilledStillBringsTheOldCABack(t *testing.T) {
	t.Parallel()
	start := built(t, three)
	from, old := start.backup(t, three), start.host("m1").ca()
	start.do(t, rotate(three, record.CAs))
	command := restore(three, from)
	p := must(start.plan(command))
	for i, s := range p.Steps() {
		if !s.Changes() {
			continue
		}
		at, w := prefixed{t, fmt.Sprintf("%s of %q was killed", kind(s), s.Node.Name)}, start.clone(t)
		_, _ = w.try(at, p, fault{i, 2}, 1) // It fails by design.
		w.do(at, command)
		w.do(at, apply(three))
		w.wantCluster(at, three)
		if w.host("w1").ca() != old || w.host("m2").ca() != old {
			at.Fatalf("the old CA is not back")
		}
	}
}

func TestABackupFromThePauseRestoresAndTheRotationGoesOn(t *testing.T) {
	t.Parallel()
	for _, kind := range record.KeyKinds() {
		start := built(t, "m1 w1").watch()
		w := start.clone(t)
		w.do(t, rotateUntil("m1 w1", kind, record.Switch))
		from, watching := w.backup(t, "m1 w1"), w.Watched
		w.Watched = nil
		w.reimage("m1")
		w.do(t, restore("m1 w1", from))
		w.Watched, w.host("m1").TokenKey = watching, w.host("w1").TokenKey
		w.do(t, rotate("m1 w1", kind))
		w.wantRotated(t, start, kind, "m1 w1")
	}
}

func TestAClusterWhoseCAHasExpiredComesBack(t *testing.T) {
	t.Parallel()
	start, command := built(t, three), rotate(three, record.CAs)
	start.Elapsed += 11 * 365 * 24 * time.Hour
	for _, name := range masterNames {
		start.host(name).Expired = start.host(name).has(caCert)
	}
	start.host("m2").Units["kubelet"], start.host("w1").Units["kubelet"] = "failed", "activating"
	if _, err := start.plan(renew(three)); err == nil || !strings.Contains(err.Error(), "installer rotate ca") {
		t.Errorf("a renewal gave %v", err)
	}
	killEverywhere(t, start, must(start.plan(command)), func(at reporter, w *world, _ plan.Step) {
		w.do(at, command)
		if w.host("w1").ca() == start.host("w1").ca() || w.host("m1").clusterRecord().Keys.Rotation != nil {
			at.Fatalf("the rotation has not ended")
		}
		w.wantCluster(at, three)
	})
}

func TestApplyGivesPodsTheCAThatReplacedAnExpiredOne(t *testing.T) {
	const listed = "m1 w1"
	w := built(t, listed)
	w.Elapsed += 11 * 365 * 24 * time.Hour
	w.host("m1").Expired = true
	must(w.try(t, must(w.plan(rotate(listed, record.CAs))), noFault, 1))
	w.do(t, apply(listed))
	if w.SystemCA != w.host("m1").ca() {
		t.Errorf("the system's pods have another CA than m1")
	}
	w.wantSettled(t, apply(listed))
}

func TestAClusterWhoseCAHasExpiredComesBackWithoutItsLostMasters(t *testing.T) {
	for lost, next := range map[string]command{"m3": remove(three, "m3").forced(), "m2 m3": restore("m1 w1", survivor("m1"))} {
		w, command := built(t, three), rotate(three, record.CAs)
		w.Elapsed += 11 * 365 * 24 * time.Hour
		w.host("m1").Expired, w.host("m2").Expired = true, true
		off(strings.Fields(lost)...)(t, w)
		if _, err := w.try(t, must(w.plan(command)), noFault, 1); err != nil {
			t.Fatal(err)
		}
		left := strings.Replace(three, lost+" ", "", 1)
		w.do(t, next)
		w.do(t, rotate(left, record.CAs))
		w.wantSettled(t, apply(left))
	}
}

func TestASoleMasterThatHasLostItsRecordAfterARotationIsStillTheClusters(t *testing.T) {
	w := built(t, "m1 w1")
	w.do(t, rotate("m1 w1", record.CAs))
	from := w.backup(t, "m1 w1")
	w.host("m1").put("{", record.ClusterPath)
	w.clone(t).do(t, reset("m1 w1"))
	w.do(t, restore("m1 w1", from))
	w.wantCluster(t, "m1 w1")
}

func TestTheOldKeyStaysWhileASecretNeedsIt(t *testing.T) {
	for name, command := range map[string]command{"stacked": rotate("m1", record.EncryptionKey), "external": outside(apply("m1")).rotating(op.Rotate{Of: record.EncryptionKey})} {
		w := built(t, "m1")
		if name == "external" {
			installedOutside("m1")(t, w)
		}
		w.watch().Watched.Unwritable = true
		if _, err := w.try(t, must(w.plan(command)), noFault, 1); err == nil || !strings.Contains(err.Error(), "does not open these Secrets: default/kept") {
			t.Errorf("%s: the run gave %v", name, err)
		}
		if keys := secretsKeys(w.host("m1")); len(keys) != 2 {
			t.Errorf("%s: m1 has the keys %v", name, keys)
		}
	}
}

func TestThePlanSaysWhoMustPickUpTheNewKeys(t *testing.T) {
	w := built(t, "m1 w1")
	ca := must(pki.Fingerprint([]byte(w.host("m1").ca())))
	w.Admins = []snapshot.Admin{{Name: "alice-1", Expires: time.Now(), CA: ca}}
	w.Users = snapshot.KeyUsers{
		Workloads: []snapshot.Workload{{Name: "shop/deployment/operator"}, {Name: "kube-system/deployment/coredns", Managed: true}},
		Tokens:    []snapshot.StoredToken{{Name: "ci/deployer", KeyID: "old"}},
	}
	w.Nodes["by-hand"] = snapshot.Node{Name: "by-hand"}
	wantWarning(t, must(w.plan(rotate("m1 w1", record.TokenKey))), "ci/deployer")
	wantWarning(t, must(w.plan(rotate("m1 w1", record.CAs))), "dropped: alice-1; and", "old CA: shop/deployment/operator\n", "by-hand")

	w.do(t, rotateUntil("m1 w1", record.CAs, record.Switch))
	wantWarning(t, must(w.plan(apply("m1 w1"))), "is in its stage switch")
	w.Users.Workloads[0].Started = time.Now()
	if p := must(w.plan(rotate("m1 w1", record.CAs))); strings.Contains(strings.Join(p.Warnings, ""), "operator") {
		t.Errorf("a workload that has restarted is still named: %v", p.Warnings)
	}
	w.do(t, rotate("m1 w1", record.CAs))
	if len(w.Admins) > 0 {
		t.Errorf("the bindings of %v are left", w.Admins)
	}
}

func withOwnCA(t *testing.T, c command) command {
	var files pki.Files
	newWorld(t).inTime(func() { files = must(pki.New(pki.Policy{})).Shared() })
	own := must(pki.ParseCA(files["pki/ca.crt"]))
	c.inputs, c.ownKey = &cluster.Inputs{OwnCA: &cluster.OwnCA{CA: own}}, files["pki/ca.key"]
	return c
}

func TestRotationsThatAreRefused(t *testing.T) {
	ca := rotate(three, record.CAs)
	own := withOwnCA(t, ca)
	withFlag := apply(three)
	withFlag.file = parse(fileText(three) + "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\napiServer: {extraArgs: [{name: service-account-key-file, value: /etc/kubernetes/pki/sa2.pub}]}\n")
	for want, prepare := range map[string]func(*world) command{
		"m2 (192.0.2.12): no answer, and a rotation needs every master": func(w *world) command { off("m2")(t, w); return ca },
		"but its node is Ready, and the rotation would cut it off":      func(w *world) command { w.host("w1").Deaf = true; return ca },
		"sa.pub is missing":             func(w *world) command { w.host("m3").remove(pkiDir + "sa.pub"); return ca },
		"its etcd or API server is not": func(w *world) command { w.host("m3").Broken = true; return ca },
		"one kind at a time":            func(w *world) command { w.do(t, rotateUntil(three, record.TokenKey, record.Trust)); return ca },
		"cannot go back to trust": func(w *world) command {
			w.do(t, rotateUntil(three, record.EncryptionKey, record.Switch))
			return rotateUntil(three, record.EncryptionKey, record.Trust)
		},
		"is the cluster's CA already":      func(w *world) command { w.do(t, own); return own },
		"an earlier rotation has replaced": func(w *world) command { w.do(t, own); w.do(t, ca); return own },
		"encrypts more than Secrets": func(w *world) command {
			for _, name := range masterNames[:3] {
				m := w.host(name)
				m.put(strings.Replace(m.Files[render.EncryptionPath], "[secrets]", "[secrets, configmaps]", 1), render.EncryptionPath)
			}
			return rotate(three, record.EncryptionKey)
		},
		"kube-apiserver --service-account-key-file": func(w *world) command {
			for _, name := range masterNames[:3] {
				w.host(name).put("a key", pkiDir+"sa2.pub")
			}
			w.do(t, withFlag)
			return withFlag.rotating(op.Rotate{Of: record.TokenKey})
		},
		"usable copy of the new encryption key": func(w *world) command {
			old := w.host("m1").Files[render.EncryptionPath]
			w.do(t, rotateUntil(three, record.EncryptionKey, record.Switch))
			for _, name := range masterNames[:3] {
				w.host(name).put(old, render.EncryptionPath)
			}
			return rotate(three, record.EncryptionKey)
		},
	} {
		w := built(t, three)
		if _, err := w.plan(prepare(w)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want a refusal with %q, got %v", want, err)
		}
	}
}

func TestARevokedAdminStaysOutAcrossARestore(t *testing.T) {
	w := built(t, three)
	w.Admins = []snapshot.Admin{{Name: "alice-1", Expires: time.Now().UTC()}, {Name: "alice-2"}}
	from := w.backup(t, three)
	revoke := func(name string) command {
		c := apply(three)
		c.name, c.own = "revoke", func() op.Operation { return op.Revoke{Names: []string{name}} }
		return c
	}
	for name, want := range map[string]string{"alice": "no admin kubeconfig named", "kubernetes-admin": "installer rotate ca"} {
		if _, err := w.plan(revoke(name)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("revoking %s gave %v", name, err)
		}
	}
	w.host("m1").Off = true
	w.do(t, revoke(snapshot.AdminPrefix+"alice-1"))
	w.do(t, revoke("alice-1"))
	w.host("m1").Off = false
	killed := w.clone(t)
	w.do(t, restore(three, from))
	killed.failAt(t, restore(three, from), "publish-masters", "", 0)
	killed.do(t, apply(three))
	for finisher, w := range map[string]*world{"restore": w, "apply": killed} {
		if left := lists.Map(w.Admins, func(a snapshot.Admin) string { return a.Name }); !slices.Equal(left, []string{"alice-2"}) {
			t.Errorf("after %s the admins are %v", finisher, left)
		}
	}
}
