#!/bin/sh
# preflight-sysctl.sh FILE...: print each sysctl file's name, and after it the lines that may set a network key.
# An empty file is named too, since it hides one of the same name in a later folder.
whole=yes
for file; do
	[ -e "$file" ] || continue
	printf 'sysctl-file %s\n' "$file"
	[ ! -f "$file" ] || awk '/^[ \t]*-?[ \t]*\/?(net|\*)/ { print "sysctl-line", NR, $0 }' <"$file" || whole=no
done
[ "$whole" = no ] || echo "read sysctl"
