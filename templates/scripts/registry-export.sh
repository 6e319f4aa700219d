#!/bin/sh
# registry-export.sh FOLDER: write a replica as a tar, without the blobs whose digests are on standard input.
. ./lib.sh
cd "$1"
files=$(find docker -type f)
# The list goes last, so that a stream that breaks off has none.
{ cat && printf '%s\n' "$files" held.json; } |
	awk -F / 'NF == 1 && $0 != "held.json" { has[$0]; next } $4 != "blobs" || !($7 in has)' | tar -cf - -T -
