package cluster

// InMaintenance says that the file lets this member be away.
func (h *Host) InMaintenance() bool { return h.view.Snap.InMaintenance(h.Seen) }

// MayBeAway also believes the Node, since the file may be older than a colleague's mark.
func (h *Host) MayBeAway() bool {
	node, _ := h.KubeNode()
	return h.InMaintenance() || node.Maintenance
}

// discountMaintenance has quorum judged without the masters that may go at any moment.
func (c *View) discountMaintenance() {
	for _, h := range c.Hosts {
		if !h.Master || !h.MayBeAway() || !h.Stays() || h.Wanted() {
			continue
		}
		c.Etcd = c.Etcd.InMaintenance(h.IP())
	}
}
