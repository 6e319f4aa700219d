#!/bin/sh
# logs.sh NAME SECONDS LINES once|follow: print the logs of the system's pods whose names start with NAME, or else a unit's.
# It prints those of the last SECONDS or, if that is 0, the last LINES of each. To follow, it goes on until its input ends.
# Its first line is "@journal", "@none" if the host has no such log, or "@pods SINCE"; "@pod NAME" then heads each pod's lines.
. ./lib.sh
name=$1 seconds=$2 lines=$3 mode=$4 since=0
[ "$seconds" = 0 ] || since=$(($(date +%s) - seconds))
[ "$since" -ge 0 ] || since=0

# run COMMAND...: sshd sends no signal when the installer goes, but it closes the input.
run() {
	if [ "$mode" = once ]; then
		"$@"
		return
	fi
	exec 3<&0
	"$@" </dev/null &
	job=$!
	{ cat <&3 && kill "$job"; } >/dev/null 2>&1 &
	wait "$job"
}

journal() {
	echo "@journal"
	if [ "$seconds" = 0 ]; then set -- "$@" --lines="$lines"; else set -- "$@" --since="@$since"; fi
	[ "$mode" = once ] || set -- "$@" --follow
	run journalctl --no-pager --quiet --all --utc --no-hostname -o short-iso-precise "$@"
}

root=$(sed -n 's/^podLogsDir: *//p' /var/lib/kubelet/config.yaml 2>/dev/null | tr -d \"\')
root=${root:-/var/log/pods}

# containers: their folders, the oldest first.
containers() { ls -dtr "$root/kube-system_$name"[-_]*/*/ "$root/kube-flannel_$name"[-_]*/*/ 2>/dev/null || true; }

# files FOLDER: each start of a container has N.log, and before that the N.log.TIME[.gz] that kubelet has rotated.
files() {
	for file in "$1"*.log "$1"*.log.*[0-9] "$1"*.log.*.gz; do
		[ ! -f "$file" ] || echo "${file##*/}"
	done | sed 's/\.log$/.log.~/' | sort -t . -k 1,1n -k 3 | sed 's/\.~$//'
}

# show FOLDER [FILE FROM TO]...: print those bytes of each. kubelet may take a file away at any time.
show() {
	folder=$1
	shift
	while [ $# -gt 0 ]; do
		case $1 in
		*.gz) gzip -dc "$folder$1" ;;
		*) tail -c "+$(($2 + 1))" "$folder$1" | head -c "$(($3 - $2))" ;;
		esac 2>/dev/null || true
		shift 3
	done
}

# news first|later: print what each container has written since the last call. A rotated file keeps its inode.
news() {
	for container in $(containers); do
		pieces=
		for file in $(files "$container"); do
			case $1:$file in later:*.gz) continue ;; esac
			facts=$(stat -c '%i_%W %s %Y' "$container$file" 2>/dev/null | tr -c '0-9_ \n' 0)
			[ -n "$facts" ] || continue
			id=${facts%% *} size=${facts#* } from=0
			changed=${size#* } size=${size% *}
			eval "from=\${seen_$id:-0} seen_$id=$size"
			[ "$from" -le "$size" ] || from=0
			[ "$from" = "$size" ] || [ "$changed" -lt "$since" ] || pieces="$pieces $file $from $size"
		done
		[ -n "$pieces" ] || continue
		pod=${container#"$root"/*_}
		printf '\n@pod %s\n' "${pod%%_*}"
		# shellcheck disable=SC2086 # kubelet's names hold no spaces
		if [ "$1:$seconds" = first:0 ]; then show "$container" $pieces | tail -n "$lines"; else show "$container" $pieces; fi
	done
}

pods() {
	news first
	while [ "$mode" = follow ]; do
		sleep 1
		news later
	done
}

if [ "$name" = kernel ]; then
	# Not -k, which would leave out the boot before a crash.
	journal _TRANSPORT=kernel
elif [ "$name" = kubelet ] || [ "$name" = containerd ]; then
	# Pods' names may begin alike, as kubelet-csr-approver's does.
	journal --unit="$name"
elif [ -n "$(containers)" ]; then
	echo "@pods $since"
	run pods
elif [ "$(systemctl show -p LoadState --value -- "$name" 2>/dev/null)" = loaded ] || [ -n "$(journalctl --quiet -n 1 --unit="$name" 2>/dev/null)" ]; then
	journal --unit="$name"
else
	echo "@none"
fi
