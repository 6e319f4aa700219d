// Package kernel keeps Linux's IPVS service, nftables table, route and flows
// for the VIP, through netlink. It needs CAP_NET_ADMIN and nothing else.
package kernel
