#!/bin/sh
# registry-large.sh FOLDER [FILE]: print "SIZE DIGEST" for each blob of a replica that has more than 64 KiB, or else the file.
. ./lib.sh
cd "$1"
[ $# = 1 ] || exec cat "$2"
sizes=$(find docker -path '*/blobs/sha256/*/data' -type f -size +65536c -exec stat -c '%s/%n' {} +)
[ -z "$sizes" ] || printf '%s\n' "$sizes" | awk -F / '{ print $1, $(NF - 1) }'
