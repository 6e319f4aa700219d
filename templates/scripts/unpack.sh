#!/bin/sh
# unpack.sh FOLDER KEPT [NAME VERSION gzip|zstd]...: move the programs of each uploaded archive into place.
# The folder KEPT, unless that is empty, gets the archives, from which hosts that join later are served.
. ./lib.sh
folder=$1 kept=$2
shift 2
rm -f "$folder/failed"
while [ $# -gt 0 ]; do
	name=$1 version=$2 unpacker=$3
	shift 3
	rm -rf "${folder:?}/root" && mkdir "$folder/root"
	# tar alone would miss a stream that ends between two files.
	{ "$unpacker" -dc <"$folder/$name.packed" || true >"$folder/failed"; } | tar -xvpmf - -C "$folder/root" >"$folder/list"
	[ ! -e "$folder/failed" ]
	placed=
	while read -r path; do
		placed="$placed $(missing_folders "/$path") /$path"
		beside=/${path%/*}/.${path##*/}.new
		mkdir -p "/${path%/*}"
		mv -f "$folder/root/$path" "$beside"
		sync -d "$beside"
		mv -f "$beside" "/$path"
	done <"$folder/list"
	# shellcheck disable=SC2086 # the installer's paths hold no spaces
	label $placed
	[ -z "$kept" ] || { mkdir -p "$kept" && mv -f "$folder/$name.packed" "$kept"; }
	stamp "package-$name" "$version"
done
rm -rf "${folder:?}"
