#!/bin/sh
# Forget that the before-remove hooks have run on a host that is staying after all.
. ./lib.sh
rm -f "$stamps"/hook-before-remove-*
