#!/bin/sh
# registry-blobs.sh FOLDER: print the digest of each blob in a replica.
. ./lib.sh
for data in "$1"/docker/registry/v2/blobs/sha256/*/*/data; do
	[ ! -f "$data" ] || { blob=${data%/data} && echo "${blob##*/}"; }
done
