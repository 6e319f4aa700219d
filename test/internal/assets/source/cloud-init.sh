#!/bin/sh
# cloud-init.sh ROOT: have cloud-init read the seed on the disk, ask no metadata service, and only make users and place keys.
set -eu
root=$1

cat >"$root/etc/cloud/cloud.cfg.d/99-lab.cfg" <<'END'
datasource_list: [NoCloud]
network: {config: disabled}
ssh_deletekeys: false
ssh_genkeytypes: [ed25519]
cloud_init_modules: [users_groups, ssh]
cloud_config_modules: []
cloud_final_modules: []
END
mkdir -p "$root/var/lib/cloud/seed/nocloud"
# These would ask the link for a resolver, and for names.
mkdir -p "$root/etc/systemd/resolved.conf.d"
printf '%s\n' '[Resolve]' FallbackDNS= LLMNR=no MulticastDNS=no >"$root/etc/systemd/resolved.conf.d/quiet.conf"
