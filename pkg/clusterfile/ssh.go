package clusterfile

import "cmp"

// Complete fills the SSH settings that h leaves open from spec.ssh and the defaults.
func (c *Cluster) Complete(h Host) Host {
	h.SSH = h.SSH.over(c.Spec.SSH)
	return h
}

// given returns the settings without the user and port that defaults filled in.
func (s SSH) given() SSH {
	if s.DefaultUser {
		s.User = ""
	}
	if s.DefaultPort {
		s.Port = 0
	}
	s.DefaultUser, s.DefaultPort = false, false
	return s
}

func (s SSH) over(base SSH) SSH {
	s, base = s.given(), base.given()
	user, port := cmp.Or(s.User, base.User), cmp.Or(s.Port, base.Port)
	return SSH{
		User: cmp.Or(user, "root"), DefaultUser: user == "",
		Port: cmp.Or(port, sshPort), DefaultPort: port == 0,
		KeyFile:      cmp.Or(s.KeyFile, base.KeyFile),
		Passphrase:   cmp.Or(s.Passphrase, base.Passphrase),
		Password:     cmp.Or(s.Password, base.Password),
		SudoPassword: cmp.Or(s.SudoPassword, base.SudoPassword),
		Bastion:      cmp.Or(s.Bastion, base.Bastion),
		HostKeys:     cmp.Or(s.HostKeys, base.HostKeys, AcceptNew),
	}
}

// without is the reverse of over: the settings that base does not already give.
func (s SSH) without(base SSH) SSH {
	s, base = s.given(), base.given()
	if s.Bastion != nil && base.Bastion != nil && *s.Bastion == *base.Bastion {
		s.Bastion = nil
	}
	return SSH{
		User: unless(s.User, base.User), Port: unless(s.Port, base.Port),
		KeyFile:      unless(s.KeyFile, base.KeyFile),
		Passphrase:   unless(s.Passphrase, base.Passphrase),
		Password:     unless(s.Password, base.Password),
		SudoPassword: unless(s.SudoPassword, base.SudoPassword),
		Bastion:      s.Bastion,
		HostKeys:     unless(s.HostKeys, cmp.Or(base.HostKeys, AcceptNew)),
	}
}

func unless[T comparable](value, same T) (zero T) {
	if value == same {
		return zero
	}
	return value
}
