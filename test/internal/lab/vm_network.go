package lab

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/installer/installer/test/internal/assets"
)

const wantedAtBoot = "etc/systemd/system/multi-user.target.wants/"

// networkFiles returns what brings up a VM's network.
func (l Layout) networkFiles(h Host) (files []file) {
	switch l.image(h).Network {
	case assets.ByIPCommand:
		files = []file{
			{"etc/lab-network", l.hostNetwork(h), 0o644},
			{"etc/systemd/system/lab-network.service", embedded("lab-network.service"), 0o644},
			{wantedAtBoot + "lab-network.service", "../lab-network.service", fs.ModeSymlink},
		}
	case assets.ByNetworkd:
		files = []file{{wantedAtBoot + "systemd-networkd.service", "/usr/lib/systemd/system/systemd-networkd.service", fs.ModeSymlink}}
		for _, card := range l.nics(h) {
			files = append(files, file{"etc/systemd/network/10-" + card.name + ".network", l.networkdUnit(card), 0o644})
		}
	case assets.ByNetworkManager:
		for _, card := range l.nics(h) {
			files = append(files, file{"etc/NetworkManager/system-connections/" + card.name + ".nmconnection", l.connection(card), 0o600})
		}
	}
	return files
}

// gatewayOf returns the default route of the card for one family, or nothing.
func (l Layout) gatewayOf(card nic, v6 bool) string {
	switch {
	case l.NoDefaultRoute || card.name != "eth0":
		return ""
	case v6:
		return gatewayV6
	}
	return gateway
}

func (l Layout) networkdUnit(card nic) string {
	var text strings.Builder
	fmt.Fprintf(&text, "[Match]\nName=%s\n\n[Network]\nIPv6AcceptRA=no\n", card.name)
	for _, address := range card.addresses {
		fmt.Fprintf(&text, "Address=%s\n", address)
		if via := l.gatewayOf(card, address.Addr().Is6()); via != "" {
			fmt.Fprintf(&text, "Gateway=%s\n", via)
		}
	}
	return text.String()
}

func (l Layout) connection(card nic) string {
	var text strings.Builder
	fmt.Fprintf(&text, "[connection]\nid=%s\ntype=ethernet\ninterface-name=%[1]s\n", card.name)
	for _, address := range card.addresses {
		section := "[ipv4]\ndns=" + gateway
		if address.Addr().Is6() {
			section = "[ipv6]"
		}
		fmt.Fprintf(&text, "\n%s\nmethod=manual\naddress1=%s\n", section, address)
		if via := l.gatewayOf(card, address.Addr().Is6()); via != "" {
			fmt.Fprintf(&text, "gateway=%s\n", via)
		}
	}
	if len(card.addresses) == 1 {
		text.WriteString("\n[ipv6]\nmethod=link-local\n")
	}
	return text.String()
}
