#!/bin/sh
# Note that a pod has run on this host.
. ./lib.sh
rm -f "$stamps/untried"
