package artifacts

import (
	"bytes"
	"debug/elf"
	"os"
	"testing"

	"github.com/installer/installer/internal/vip"
)

func TestAPackageHasTheVIPForBothArchitecturesAndSaysHowToGetOneThatIsGone(t *testing.T) {
	prefix := t.TempDir()
	t.Setenv("PATH", "")
	for arch, machine := range map[Arch]elf.Machine{AMD64: elf.EM_X86_64, ARM64: elf.EM_AARCH64} {
		path := prefix + "/lib/installer/installer-vip-linux-" + string(arch)
		want := writeELF(t, path, machine, elf.PT_LOAD, vip.Version)
		if !bytes.Equal(must(findVIP(prefix+"/bin", arch)).content, want) {
			t.Errorf("%s got another program", arch)
		}
		check(t, os.Remove(path))
		_, err := findVIP(prefix+"/bin", arch)
		wantError(t, err, "archives and packages have it", "GOARCH="+string(arch)+" go build")
	}
}
