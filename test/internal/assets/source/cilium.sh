#!/bin/sh
# cilium.sh TREE SOURCE: lay out the agent's image around the programs in TREE, as Cilium's Dockerfile in SOURCE does.
set -eu
cd "$1"
mkdir -p bin opt/cni/bin var/lib/cilium home/cilium
mv built/daemon usr/bin/cilium-agent
mv built/cilium-dbg usr/bin/
mv built/responder usr/bin/cilium-health-responder
mv built/mount usr/bin/cilium-mount
mv built/sysctlfix usr/bin/cilium-sysctlfix
mv built/cilium-cni opt/cni/bin/
rmdir built
ln -s ../usr/bin/bash bin/bash
ln -s ../run var/run
cp -R "$2/bpf" var/lib/cilium/
chmod -R u+w var/lib/cilium
rm -r var/lib/cilium/bpf/tests
install "$2/images/cilium/init-container.sh" "$2/plugins/cilium-cni/install-plugin.sh" "$2/plugins/cilium-cni/cni-uninstall.sh" .
