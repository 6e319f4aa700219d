#!/bin/sh
# Stop kubelet. Its pods run on.
. ./lib.sh
rm -f "$stamps/started"
systemctl stop kubelet
