#!/bin/sh
# arm64.sh ROOT TREE: replace the programs and libraries of ROOT, which is for amd64, with those extracted in TREE.
set -eu
root=$1 tree=$2

cd "$root"
rm -rf lib64 usr/lib64 usr/lib/x86_64-linux-gnu etc/ld.so.cache var/lib/dpkg
tar -C "$tree" --exclude=usr/share -c bin lib sbin usr | tar -xp --keep-directory-symlink
