#!/usr/bin/bash
# /bin/sh of the substitute for upstream's busybox. That one's shell passes on variables with names such as data-1, and Debian's
# build drops them. bash keeps them too, but words its errors otherwise, so it runs only where there are any.
if tr '\n\0' ' \n' </proc/$$/environ | grep -q '^[A-Za-z0-9_]*[^A-Za-z0-9_=]'; then exec -a "$0" /usr/bin/bash "$@"; fi
exec -a "$0" /bin/busybox "$@"
