#!/bin/sh
# configure.sh [--stop-kubelet] [GROUP=SUM]...: put the files on standard input in place, and bring each named group into effect.
. ./lib.sh
starts=kubelet.service
if [ "${1:-}" = --stop-kubelet ]; then shift && starts= && systemctl stop kubelet; fi
receive
groups=" $* "
changed() { case $groups in *" $1="*) ;; *) return 1 ;; esac }

units=installer-hosts.path
# shellcheck source=/dev/null
. /etc/installer/host.env
[ "${OWN_CONTAINERD:?}" = no ] || units="$units containerd.service"
if changed renewal; then units="$units installer-renew.timer"; fi
# shellcheck disable=SC2086 # a list of names
systemctl enable --quiet --no-reload kubelet.service $units
[ "${MASK_SWAP:?}" = no ] || ln -sfn /dev/null /etc/systemd/system/swap.target
systemctl daemon-reload
sh /etc/installer/prepare.sh

if changed containerd; then restart containerd; fi
if changed renewal; then systemctl restart installer-renew.timer; fi
if changed kubelet; then systemctl try-restart kubelet; fi
# kubelet's unit holds it back until kubeadm has written its configuration.
# shellcheck disable=SC2086
systemctl start $starts $units || { journalctl --no-pager -n 10 -u containerd -u kubelet >&2; exit 1; }
for group; do stamp "${group%%=*}" "${group#*=}"; done
