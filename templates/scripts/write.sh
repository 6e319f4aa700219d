#!/bin/sh
# Put the files on standard input in place.
. ./lib.sh
receive
