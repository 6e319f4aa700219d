#!/bin/sh
# free-space.sh FOLDER: print the bytes that are free on its disk.
. ./lib.sh
space=$(stat -f -c '%a %S' "$1")
echo $((${space% *} * ${space#* }))
