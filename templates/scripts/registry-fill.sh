#!/bin/sh
# registry-fill.sh FOLDER: add the tar on standard input to a replica. The registry never sees half of an image.
. ./lib.sh
store=$1 incoming=$1/incoming
rm -rf "$incoming" && mkdir -p "$incoming"
trap 'cd / && rm -rf "$incoming"' EXIT
cd "$incoming"
tar -xmf -
[ -s held.json ] || { echo "the images arrived only in part" >&2 && exit 1; }
v2=docker/registry/v2
mkdir -p $v2/blobs $v2/repositories
find $v2/blobs -type f | awk -F / '{ print $7 "  " $0 }' >sums
[ ! -s sums ] || sha256sum -c --quiet sums
sync -f .

find docker -type d | (cd "$store" && xargs mkdir -p)
# Content first, then what refers to it, and the tags last.
{
	find $v2/blobs -type f
	find $v2/repositories -type f ! -path '*/current/link'
	find $v2/repositories -type f -path '*/current/link'
} | while read -r file; do mv -f "$file" "$store/$file"; done
sync -f .
mv -f held.json "$store/held.json"
sync -f .
