#!/bin/sh
# write.sh [made:PATH | place:PATH]...: put the files on standard input in place, and note what each made:PATH holds and
# where each place:PATH leads.
. ./lib.sh
receive
note_made "$@"
set -f
# shellcheck disable=SC2046 # the installer's paths hold no spaces
set -- $(value place "$@")
if [ $# -gt 0 ]; then
	{ printf 'seen %s\n' "$@" && detours "$@"; } >"$run/places"
	put "$run/places" $places
fi
