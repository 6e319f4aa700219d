#!/bin/sh
# wake-kubelet.sh: restart a kubelet that has waited for its API server. Its pods run on.
# It has backed off for up to 30 s by now, and tries a mirror pod that was refused only a minute later.
. ./lib.sh
restart kubelet
