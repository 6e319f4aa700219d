#!/bin/sh
# open-firewall.sh: bring the firewall to the rules that arrive on standard input, with firewall.sh. Both stay for the probe.
. ./lib.sh
receive
set -f
# shellcheck disable=SC2046 # a list of words
sh /etc/installer/firewall.sh open $(cat /etc/installer/firewall.wanted)
