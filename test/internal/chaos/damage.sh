#!/bin/sh
# damage.sh list HOST: print the files that the installer has put on this host, or keeps on the operator's side.
# damage.sh KIND FILE FOREIGN: damage one. A link leads to the new file FOREIGN.
kind=$1 file=$2 foreign=${3-}

# shorten SIZE: a program that runs cannot be written, only replaced.
shorten() {
	truncate -s "$1" "$file" 2>/dev/null && return
	head -c "$1" "$file" >"$file.short"
	chmod --reference "$file" "$file.short"
	mv "$file.short" "$file"
}

list() {
	if [ "$file" = operator ]; then
		find "$HOME/.local/state/installer/lab" -maxdepth 1 -type f
		return
	fi
	[ -d /etc/installer ] || return 0
	# kubelet keeps its earlier certificates, and never reads them again.
	keys=/var/lib/kubelet/pki serving='/var/lib/kubelet/pki/kubelet.*'
	[ ! -e $keys/kubelet-server-current.pem ] || serving=$(readlink -f $keys/kubelet-server-current.pem)
	# shellcheck disable=SC2086 # a pattern
	find /etc/installer /etc/kubernetes /etc/containerd /etc/cni /etc/crictl.yaml /opt/cni/bin /usr/local/bin \
		$serving "$(readlink -f $keys/kubelet-client-current.pem)" \
		/var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env /var/lib/installer/vip /var/lib/etcd/member/snap/db \
		/etc/modules-load.d/installer.conf /etc/sysctl.d/99-zz-installer.conf /etc/systemd/system/installer* \
		/etc/systemd/system/kubelet.service* /etc/systemd/system/containerd.service* -type f -size +0 ! -name '*foreign*' 2>/dev/null || true
}

if [ "$kind" = list ]; then
	list | LC_ALL=C sort
	exit
fi
[ -f "$file" ] || { echo "there is no $file" >&2 && exit 1; }
case $kind in
'deleted file') rm "$file" ;;
'emptied file') shorten 0 ;;
'file cut short') shorten $(($(stat -c %s "$file") / 2)) ;;
'link to a copy') cp -p "$file" "$foreign" && ln -sf "$foreign" "$file" ;;
"link to another's file") echo precious >"$foreign" && ln -sf "$foreign" "$file" ;;
*) echo "$kind is no kind of damage" >&2 && exit 1 ;;
esac
