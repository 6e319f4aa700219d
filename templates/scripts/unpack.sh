#!/bin/sh
# unpack.sh FOLDER [NAME VERSION SHA256]...: check each uploaded archive and move its programs into place.
. ./lib.sh
folder=$1
shift
while [ $# -gt 0 ]; do
	name=$1 version=$2 sum=$3
	shift 3
	echo "$sum  $folder/$name.tar.gz" | sha256sum -c --quiet
	rm -rf "${folder:?}/root" && mkdir "$folder/root"
	tar -xvzpmf "$folder/$name.tar.gz" -C "$folder/root" >"$folder/list"
	while read -r path; do
		beside=/${path%/*}/.${path##*/}.new
		mkdir -p "/${path%/*}"
		mv -f "$folder/root/$path" "$beside"
		if have restorecon; then restorecon "$beside" || true; fi
		sync "$beside"
		mv -f "$beside" "/$path"
	done <"$folder/list"
	stamp "package-$name" "$version"
done
rm -rf "${folder:?}"
