package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/installer/installer/runtime"
)

// selection is the flags that choose hosts, which are the same for every command that has them.
type selection struct {
	masters, nodes bool
	hosts, pools   []string
}

func selectionFlags(command *cobra.Command) *selection {
	s, flags := &selection{}, command.Flags()
	flags.BoolVar(&s.masters, "masters-only", false, "only the masters")
	flags.BoolVar(&s.nodes, "nodes-only", false, "only the workers")
	flags.StringArrayVar(&s.hosts, "hosts", nil, "only these `hosts`, by address or node name")
	flags.StringArrayVar(&s.pools, "pool", nil, "only the hosts of these `pools`, with commas")
	exclude(command, "masters-only", "nodes-only", "hosts", "pool")
	return s
}

// parse refuses an empty value, as an unset shell variable leaves it: that must not come to mean all hosts.
func (s *selection) parse() (on runtime.Selection, err error) {
	on.Masters, on.Nodes = s.masters, s.nodes
	for _, list := range s.pools {
		for name := range strings.SplitSeq(list, ",") {
			on.Pools = append(on.Pools, strings.TrimSpace(name))
		}
	}
	if slices.Contains(on.Pools, "") {
		return on, usage("--pool has an empty name")
	}
	on.Hosts, err = parseHosts("--hosts", s.hosts...)
	return on, err
}

func (s *selection) given() bool { return s.masters || s.nodes || len(s.hosts)+len(s.pools) > 0 }
