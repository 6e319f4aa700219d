#!/bin/sh
# Note which hook runs, and whether kubelet does.
set -eu
if [ "${INSTALLER_HOOK:?}" = gate ] && [ -e /etc/refuse ]; then
	echo "${INSTALLER_NODE_NAME:?} is not ready for this"
	exit 1
fi
suffix=
if systemctl is-active --quiet kubelet; then suffix=+kubelet; fi
echo "$INSTALLER_HOOK$suffix" >>/var/tmp/hooks
