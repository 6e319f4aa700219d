#!/bin/sh
# Put kubelet's new serving certificate in place. kubelet 1.34 does not reload it for clients that dial an address.
. ./lib.sh
receive
systemctl restart kubelet
