#!/bin/sh
# survey.sh [PATH]...: print what adopt must know of a host that kubeadm has set up, or else these files, and change nothing.
. ./lib.sh
need base64 ip
file() { for path; do [ ! -f "$path" ] || printf 'file -%s %s\n' "$(base64 -w0 "$path")" "$path"; done; }
blob() { printf '%s -%s\n' "$1" "$(base64 -w0)"; }
lines() { while IFS= read -r line; do printf '%s %s\n' "$1" "$line"; done; }
if [ $# -gt 0 ]; then
	file "$@"
	echo end
	exit
fi
uname -n | lines hostname
ip -o address show scope global | awk '{ sub(/\/.*/, "", $4); print "address", $4 }'
file /etc/kubernetes/manifests/* /etc/kubernetes/pki/ca.crt /var/lib/kubelet/config.yaml /var/lib/kubelet/instance-config.yaml \
	/var/lib/kubelet/kubeadm-flags.env /etc/default/kubelet /etc/containerd/config.toml /etc/hosts \
	/etc/installer/host.json /etc/installer/cluster.json "$stamps/kubelet-config" "$stamps/updating"
for unit in kubelet containerd; do
	pid=$(systemctl show -p MainPID --value $unit 2>/dev/null) || pid=0
	[ "${pid:-0}" != 0 ] || continue
	blob "$unit-args" <"/proc/$pid/cmdline"
	for path in $(systemctl show -p DropInPaths --value $unit); do file "$path" && echo "drop-in $path"; done
	[ $unit = containerd ] || continue
	path=$(systemctl show -p FragmentPath --value containerd)
	[ ! -f "$path" ] || blob containerd-unit <"$path"
	"/proc/$pid/exe" --version | lines containerd-version
	"/proc/$pid/exe" config default 2>/dev/null | blob containerd-defaults
	"/proc/$pid/exe" config dump 2>/dev/null | blob containerd-settings
	need ctr
	timeout 20 ctr -n k8s.io images list --quiet | lines image
	for namespace in $(timeout 20 ctr namespaces list --quiet); do
		[ "$namespace" = k8s.io ] || [ -z "$(ctr -n "$namespace" containers list --quiet)$(ctr -n "$namespace" images list --quiet)" ] ||
			echo "tenant the namespace $namespace"
	done
done
if have dockerd; then echo "tenant Docker"; fi
for path in /etc/containerd/certs.d/*/hosts.toml /etc/containerd/conf.d/*.toml; do [ ! -f "$path" ] || echo "own-file $path"; done
# Any user can put a pipe at such a path, from which grep would read for ever.
for path in /etc/kubernetes/admin.conf /etc/kubernetes/super-admin.conf /root/.kube/config /home/*/.kube/config; do
	if [ -f "$path" ] && grep -qs client-key-data "$path"; then printf 'kubeconfig %s\n' "$path"; fi
done
echo end
