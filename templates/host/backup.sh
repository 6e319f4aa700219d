#!/bin/sh
# backup.sh take FOLDER KEEP ETCD_DIR PERCENT KIB KUBELET_DIR CONTAINERD_DIR KEY...: write a backup that "installer restore"
#   reads, and keep this master's newest. kubelet evicts pods when less than PERCENT or KIB is free.
#   "installer status" knows the exit codes 30 (no room), 31 (no quorum) and 32 (doubtful keys or records).
# backup.sh scheduled FOLDER TURN FRESH LONGEST: have one taken when the installer does not run, and try again if that fails.
# backup.sh tidy FOLDER: remove what a run that was ended has left.
set -eu
umask 077
export LC_ALL=C
folder=$2

# No name or ID holds a space, a quote or a brace, so the host's record is read with all white space taken out.
record=$(tr -d '[:space:]' </etc/installer/host.json) || true
cluster=$(echo "$record" | sed -n 's/.*"cluster":{\([^}]*\)}.*/\1/p')
node=$(echo "$record" | sed 's/"cluster":{[^}]*}//')
# field NAME TEXT
field() { echo "$2" | sed -n "s/.*\"$1\":\"\\([^\"]*\\)\".*/\\1/p"; }
# Masters, and clusters of one name, may share a folder.
own=$(field name "$cluster")-$(field id "$cluster" | cut -c 1-8)-$(field name "$node")
work=$folder/.$own.partial

# whole_record FILE: whether it has a Clusterfile, closes every JSON object that it opens, and ends there.
whole_record() {
	grep -q '"clusterfile"' "$1" && tr -d '[:space:]' <"$1" | tail -c 1 | grep -q '}' || return 1
	braces=$(sed 's/\\.//g; s/"[^"]*"//g; s/".*//' "$1" | tr -cd '{}')
	[ -n "$braces" ] && [ "$(echo "$braces" | tr -cd '{' | wc -c)" = "$(echo "$braces" | tr -cd '}' | wc -c)" ]
}

forget() {
	ctr -n k8s.io tasks delete --force installer-backup || true
	ctr -n k8s.io containers delete installer-backup || true
	ctr -n k8s.io snapshots delete installer-backup || true
} >/dev/null 2>&1

# etcdctl comes from whichever image etcd runs today. That has no shell.
etcdctl() {
	forget
	image=$(sed -n 's/^ *image: *//p' /etc/kubernetes/manifests/etcd.yaml | tr -d \"\')
	ctr -n k8s.io run --rm --net-host --mount "type=bind,src=$work,dst=/work,options=rbind:rw" \
		--mount type=bind,src=/etc/kubernetes/pki/etcd,dst=/pki,options=rbind:ro "${image:?etcd has no manifest}" installer-backup \
		etcdctl --endpoints "$endpoint" --cacert /pki/ca.crt --cert /pki/healthcheck-client.crt --key /pki/healthcheck-client.key "$@" </dev/null
}

# own_snapshots: the oldest first.
own_snapshots() {
	for file in "$folder/$own"-????????T??????Z.backup; do [ ! -e "$file" ] || echo "$file"; done
}

# disk PATH: its size and its free space in KiB, as kubelet counts them.
disk() { stat -f -c '%b %a %S' "$1" | awk '{ printf "%.0f %.0f\n", $1 * $3 / 1024, $2 * $3 / 1024 }'; }

# find_room DATABASE_KIB PERCENT KIB WATCHED_DIR...: end the script unless the snapshot and its archive fit, with room to spare,
# once the old ones in $doomed have gone.
find_room() {
	size=$1 percent=$2 least=$3
	shift 3
	doomed=
	space=$(disk "$folder")
	total=${space% *} free=${space#* } floor=0
	# Subvolumes of one disk have different device numbers, but the same size.
	for watched; do
		space=$(disk "$watched" 2>/dev/null)
		[ "${space% *}" != "$total" ] || floor=$((total * percent / 100 > least ? total * percent / 100 : least))
	done
	# etcd needs its own size again to defragment, or to take a copy from the leader.
	floor=$((floor + size + (total / 20 < 1048576 ? total / 20 : 1048576)))
	lacking=$((2 * size + floor - free))
	# Some network file systems tell no size.
	[ "$lacking" -gt 0 ] && [ "$total" -gt 0 ] || return 0

	last_good=
	for file in $(own_snapshots); do ! tar -tf "$file" >/dev/null 2>&1 || last_good=$file; done
	for file in $(own_snapshots); do
		if [ "$lacking" -le 0 ] || [ "$file" = "$last_good" ]; then continue; fi
		doomed="$doomed $file" lacking=$((lacking - $(stat -c %s "$file") / 1024))
	done
	if [ "$lacking" -gt 0 ]; then
		echo "no snapshot was taken: it needs $((2 * size / 1024)) MiB in $folder, which has $((free / 1024)) MiB, of which $((floor / 1024)) must stay free" >&2
		exit 30
	fi
}

installer_runs() { (exec 9</run/installer/lock && ! flock -n 9) 2>/dev/null; }

# scheduled TURN FRESH LONGEST, all in seconds.
scheduled() {
	# Each boot, and each reload of systemd, starts the timer anew. A row of those must not push out the older snapshots.
	newest=$(own_snapshots | tail -n 1)
	if [ -n "$newest" ] && ! systemctl is-failed --quiet installer-backup.service; then
		age=$(($(date +%s) - $(stat -c %Y "$newest")))
		[ "$age" -lt 0 ] || [ "$age" -ge "$2" ] || return 0
	fi
	pause=60
	while :; do
		while installer_runs; do sleep 2; done
		sleep "$1"
		if installer_runs; then continue; fi
		# The failure stays with that unit, where the installer looks for it.
		if systemctl start installer-backup.service || [ "$pause" -gt "$3" ]; then return 0; fi
		sleep "$pause"
		pause=$((pause * 2))
	done
}

if [ "$1" = scheduled ]; then
	scheduled "$3" "$4" "$5"
	exit
fi
forget
rm -rf "$work"
[ "$1" = take ] || exit 0
keep=$3 database=$4/member/snap/db eviction="$5 $6 $7 $8"
shift 8
endpoint=$(sed -n 's/^ *- --advertise-client-urls=//p' /etc/kubernetes/manifests/etcd.yaml)
mkdir -p "$folder"
# This comes first, since on a full disk etcdctl would fail too, and hide the cause.
bytes=$(stat -c %s "$database" || echo 0)
# shellcheck disable=SC2086 # two numbers and two paths, which hold no spaces
find_room $((bytes / 1024)) $eviction
mkdir "$work"

# The snapshots of an etcd that is cut off, or empty, must not push out good ones. One that is starting gets time.
# An API server fills an emptied etcd with namespaces at once, so it takes a key that only an install makes.
prefix=$(sed -n 's/^ *- --etcd[-_]prefix=//p' /etc/kubernetes/manifests/kube-apiserver.yaml 2>/dev/null | tail -n 1)
prefix=$(echo "/${prefix:-registry}/configmaps" | tr -s /)
installed() { etcdctl get "$prefix/kube-system/kubeadm-config" --keys-only | grep -q . || etcdctl get "$prefix/kube-public/installer-masters" --keys-only | grep -q .; }
tries=30
until installed; do
	tries=$((tries - 1))
	[ $tries -gt 0 ] || { echo "etcd has no quorum, or has lost the cluster's data, so no snapshot was taken" >&2 && exit 31; }
	sleep 5
done

for file in $doomed; do rm -f "$file" && echo "removed $file to make room"; done

cd "$work"
now=$(date -u +%Y-%m-%dT%H:%M:%SZ)
etcdctl snapshot save /work/etcd.db
# etcd ends a snapshot with the SHA-256 of the rest.
if [ "$(head -c -32 etcd.db | sha256sum | cut -c 1-64)" != "$(tail -c 32 etcd.db | od -An -v -tx1 | tr -d ' \n')" ]; then
	echo "the snapshot does not match its checksum" >&2 && exit 1
fi
release=$(cat /etc/installer/done/package-kubeadm)
printf '{"format":1,"created":"%s","kubernetes":"%s"}\n' "$now" "$release" >installer-backup.json
cp /etc/installer/cluster.json .
for key; do mkdir -p "${key%/*}" && cp "/etc/kubernetes/$key" "$key"; done
# apply notes the keys once it has parsed them and found the masters to agree.
doubt=
for key; do
	grep -qsxF "$(sha256sum <"$key" | cut -c 1-64)  /etc/kubernetes/$key" /etc/installer/made || doubt="/etc/kubernetes/$key"
done
whole_record cluster.json || doubt=/etc/installer/cluster.json
[ "$own" != "--" ] || doubt=/etc/installer/host.json
set -- installer-backup.json cluster.json "$@" etcd.db
sha256sum "$@" >SHA256SUMS
tar -c --format gnu -b 1 -f backup "$@" SHA256SUMS
sync -d backup
unverified=$folder/$own.unverified
if [ -n "$doubt" ]; then
	mv -f backup "$unverified"
	echo "$doubt is damaged or has changed, so the snapshot may not restore; it is in $unverified, and replaces no other. Run: installer apply" >&2
	exit 32
fi
rm -f "$unverified"
name=$folder/$own-$(echo "$now" | tr -d :-).backup
mv -f backup "$name"
sync -d "$folder"
echo "wrote $name"

# The new one stays even if the clock has gone back.
own_snapshots | grep -vxF "$name" | sort -r | tail -n "+$keep" | while IFS= read -r file; do rm -f "$file"; done
