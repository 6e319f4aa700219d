package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/installer/installer/test/internal/assets"
	"github.com/installer/installer/test/internal/process"
)

// virtualMachine is a host with a kernel of its own.
type virtualMachine struct {
	site Site
	host Host
	// image does not matter to stopping it.
	image assets.HostImage
}

func (v virtualMachine) disk(name string) string { return v.site.hostPath(v.host, "disk", name) }

func (v virtualMachine) daemon() process.Daemon {
	return process.Daemon(v.site.hostPath(v.host, "console"))
}

// format puts the host's own files in the initramfs, which copies them at first boot. So the image is never mounted here.
func (v virtualMachine) format(ctx context.Context, identity []file) error {
	parts, tree := v.site.Cache.VM(v.image), v.disk("initramfs")
	if err := process.Run(ctx, "cp", "--sparse=always", parts.Disk, v.disk("disk.img")); err != nil {
		return err
	}
	if err := process.Run(ctx, "cp", "-a", parts.Initramfs, tree); err != nil {
		return err
	}
	seed := append(identity, masked("getty@.service", "getty-static.service", "serial-getty@.service", "e2scrub_reap.service")...)
	if err := errors.Join(writeFiles(tree+"/seed", seed...), writeFiles(tree, file{"init", embedded("initramfs.sh"), 0o755})); err != nil {
		return err
	}
	pack := process.Command(ctx, "sh", "-c", "find . | cpio --quiet -o -H newc >../initramfs.cpio")
	pack.Dir = tree
	_, err := process.Output(pack)
	return err
}

func (v virtualMachine) qemu() string {
	if v.image.Arch == assets.ARM64 {
		return "qemu-system-aarch64"
	}
	return "qemu-system-x86_64"
}

func (v virtualMachine) qemuArgs(kvm bool, kernelOptions string) []string {
	// Emulated AVX is slower than the code that programs fall back on, so emulate a CPU without it.
	// One only: of two, each spins while the other waits for the busy machine, and the guest stalls.
	args := []string{"-accel", "tcg", "-cpu", "Westmere", "-smp", "1"}
	// Translated code is reused only at the same address, and any clock but the TSC costs a system call and a device read.
	// With precise timers, the microsecond sleeps of Go programs raise thousands of interrupts a second.
	emulated := "norandmaps tsc=reliable clocksource=tsc highres=off init_on_alloc=0 nowatchdog "
	if !v.image.Audits {
		emulated += "audit=0 "
	}
	console := "ttyS0"
	if v.image.Arch == assets.ARM64 {
		// Later CPUs sign their pointers, which is slow to emulate.
		args, console = []string{"-accel", "tcg", "-machine", "virt", "-cpu", "cortex-a72", "-smp", "1"}, "ttyAMA0"
	}
	if kvm {
		args, emulated = []string{"-accel", "kvm", "-cpu", "host", "-smp", "2"}, ""
	}
	return append(args, "-nodefaults", "-display", "none", "-serial", "stdio", "-m", "2048",
		"-kernel", v.site.Cache.VM(v.image).Kernel, "-append", "console="+console+" quiet mitigations=off no_timer_check "+emulated+kernelOptions)
}

func (v virtualMachine) powerOn(ctx context.Context, nics []nic) error {
	kvm, err := v.useKVM(ctx)
	if err != nil {
		return err
	}
	// "Unsafe" skips flushes to the machine's disk. What the guest wrote is still there after QEMU is killed.
	args := append(v.qemuArgs(kvm, "net.ifnames=0 cryptomgr.notests "+v.image.KernelOptions), "-initrd", v.disk("initramfs.cpio"),
		"-uuid", v.host.productUUID(), "-device", "virtio-rng-pci",
		"-drive", "if=virtio,format=raw,cache=unsafe,file="+v.disk("disk.img"))
	for _, card := range nics {
		args = append(args, "-netdev", fmt.Sprintf("tap,id=%s,ifname=%s,script=no,downscript=no", card.name, card.port),
			"-device", fmt.Sprintf("virtio-net-pci,netdev=%s,mac=%s,romfile=", card.name, card.mac))
	}
	if err := v.site.hub().within(func() error { return v.daemon().Start(v.qemu(), args...) }); err != nil || kvm {
		return err
	}
	// An emulated node needs most of a core just to idle.
	v.daemon().Favour()
	return nil
}

// useKVM boots the kernel alone, once for each boot of the machine. A /dev/kvm that opens may still not run it.
func (v virtualMachine) useKVM(ctx context.Context) (bool, error) {
	if v.image.Arch == assets.ARM64 {
		return false, nil
	}
	switch setting := os.Getenv("LAB_ACCEL"); setting {
	case "kvm", "tcg":
		return setting == "kvm", nil
	case "":
	default:
		return false, fmt.Errorf("LAB_ACCEL is %q: set it to kvm or tcg, or unset it", setting)
	}
	verdict := filepath.Join(v.site.Cache.Dir, "kvm-"+process.BootID())
	if saved, _ := os.ReadFile(verdict); len(saved) > 0 || !exists("/dev/kvm") {
		return string(saved) == "true", nil
	}
	trial, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	console, _ := process.Output(process.Command(trial, v.qemu(), append(v.qemuArgs(true, "panic=-1"), "-no-reboot")...))
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	works := strings.Contains(console, "Unable to mount root fs")
	return works, os.WriteFile(verdict, fmt.Append(nil, works), 0o644)
}

func (v virtualMachine) powerOff(ctx context.Context) error { return v.daemon().Kill(ctx) }
func (v virtualMachine) running(context.Context) bool       { return v.daemon().Running() }
func (v virtualMachine) booted(context.Context) bool        { return false }
func (v virtualMachine) console() string                    { return v.daemon().Log() }

func (v virtualMachine) exec(ctx context.Context, args []string) (int, error) {
	client, err := v.login(ctx)
	if err != nil {
		return 0, fmt.Errorf("%s is a VM, so lab exec needs its network and root's login by SSH: %w", v.host, err)
	}
	defer client.Close()
	defer context.AfterFunc(ctx, func() { client.Close() })()
	session, err := client.NewSession()
	if err != nil {
		return 0, err
	}
	session.Stdin, session.Stdout, session.Stderr = os.Stdin, os.Stdout, os.Stderr
	err = session.Run("env -- " + shellQuote(args))
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return exit.ExitStatus(), nil
	}
	if errors.Is(err, io.EOF) {
		return 0, nil // The command succeeded without reading all of its input.
	}
	return 0, err
}

func (v virtualMachine) login(ctx context.Context) (*ssh.Client, error) {
	operator, operatorErr := v.site.rootKey(v.image)
	own, ownErr := v.site.hostKey(v.host)
	if err := errors.Join(operatorErr, ownErr); err != nil {
		return nil, err
	}
	var conn net.Conn
	if err := process.Await(ctx, 10*time.Second, func() (err error) {
		conn, err = v.site.dial(ctx, v.host.sshAddress())
		return err
	}); err != nil {
		return nil, err
	}
	defer time.AfterFunc(2*time.Minute, func() { conn.Close() }).Stop()
	client, channels, requests, err := ssh.NewClientConn(conn, v.host.sshAddress(), &ssh.ClientConfig{
		User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(operator.Signer)},
		HostKeyCallback: ssh.FixedHostKey(own.PublicKey()), HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
	})
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(client, channels, requests), nil
}

func shellQuote(args []string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
