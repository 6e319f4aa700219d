#!/bin/sh
# agnhost.sh TREE SOURCE: what upstream's Dockerfile adds to the programs in TREE, from its folder SOURCE.
set -eu
cd "$1"
mkdir -p bin etc uploads
cp "$2/porter/localhost.crt" "$2/porter/localhost.key" .
ln -s agnhost agnhost-2
ln -s nc.openbsd usr/bin/nc
ln -s ../usr/bin/bash bin/bash
# Busybox's shell would prefer its own nc and ip.
ln -s ../usr/bin/bash bin/sh
printf '%s\n' root:x:0:0::/:/bin/sh user-defined-in-image:x:1000:1000::/:/bin/sh >etc/passwd
printf '%s\n' root:x:0: user-defined-in-image:x:1000: group-defined-in-image:x:50000:user-defined-in-image >etc/group
