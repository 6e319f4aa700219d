package preflight

import "slices"

func judgeSELinux(s *survey, h *subject) []Finding {
	const unconfined = "SELinux is enforcing, but will not confine containers"
	switch {
	case !h.facts.enforcing:
	case slices.Contains(h.facts.lacks, "restorecon"):
		return fail("SELinux is enforcing, and the host lacks restorecon, which labels the installer's files", h.facts.distribution.InstallPrograms("restorecon"))
	case !h.Traits.Confines && h.Claimed:
		return warn(unconfined+": it had no policy for them when the host was installed", "to confine them, delete the host, install container-selinux and join it again")
	case !h.Traits.Confines:
		return warn(unconfined+": the host lacks the policy container-selinux", "where the distribution has that package, before the host joins, "+h.facts.distribution.InstallPrograms("container-selinux"))
	case s.spec.Containerd.Existing && h.facts.criSELinux == "no":
		return warn(unconfined+": the host's containerd does not label them", "set enable_selinux = true in its config.toml and restart containerd")
	}
	return nil
}
