#!/bin/sh
# write.sh [made:PATH | place:PATH | remove:PATH]...: put the files on standard input in place, and note what each made:PATH
# holds and where each place:PATH leads. Each remove:PATH goes first, while the host's record still lists it.
. ./lib.sh
value remove "$@" | while IFS= read -r path; do rm -f "$path"; done
receive
note_made "$@"
set -f
# shellcheck disable=SC2046 # the installer's paths hold no spaces
set -- $(value place "$@")
if [ $# -gt 0 ]; then
	{ printf 'seen %s\n' "$@" && detours "$@"; } >"$run/places"
	put "$run/places" $places
fi
