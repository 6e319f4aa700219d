#!/bin/sh
# parallel-scp.sh CONFIG N FILE TARGET: copy a file to all of ./hosts, N at a time.
exec xargs -a hosts -P "$2" -I '{}' /usr/bin/scp -F "$1" "$3" "{}:$4"
