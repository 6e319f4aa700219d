#!/bin/sh
# command.sh ACTION FOLDER ID ...: run the operator's command apart from the login, since a lost connection or a killed run
# must not end a package manager halfway.
#   start    start the command whose words follow, unless this ID has been started before
#   follow   print its output as lines "out BASE64" and "err BASE64", then "exit CODE", or "exit none" if it was cut off
#   forget   remove its output; unless it succeeded, the ID can then be started again
. ./lib.sh
action=$1 folder=$2/command id=$3
shift 3

started() { [ "$(cat "$folder/id" 2>/dev/null)" = "$id" ]; }
succeeded() { grep -qsx 0 "$folder/exit"; }
# Other commands may come between a success and the run that learns of it.
succeeded_earlier() { grep -qsxF -- "$id" "$folder.done"; }

# forward NAME: print what is new on standard input.
forward() {
	while text=$(dd bs=49152 count=1 2>/dev/null | base64 -w0) && [ -n "$text" ]; do echo "$1 $text"; done
}

case $action in
start)
	if started || succeeded_earlier; then exit 0; fi
	refuse_running_command "$folder"
	if succeeded; then
		{ tail -n 1000 "$folder.done" 2>/dev/null || true; cat "$folder/id"; } >"$folder.done.new"
		mv "$folder.done.new" "$folder.done"
	fi
	rm -rf "$folder" && mkdir -m 700 "$folder"
	exec 7>"$folder/lock"
	flock 7
	echo "$id" >"$folder/id"
	# The login's proxies are unset above for kubeadm's sake, but a package manager needs them.
	while IFS= read -r setting; do [ -z "$setting" ] || export "${setting?}"; done <<-END
		$(tr '\0' '\n' </proc/$$/environ | grep -iE '^(https?|all|no)_proxy=' || true)
	END
	# What the command leaves running must hold neither its lock, nor the host's turn, nor the connection.
	# shellcheck disable=SC2016 # the inner shell expands them
	setsid -f env -u INSTALLER_RUN sh -c 'echo $$ >"$0/pid"; env -- "$@" 7>&-; echo $? >"$0/exit"' "$folder" "$@" \
		</dev/null >"$folder/out" 2>"$folder/err" 8>&-
	;;
follow)
	if succeeded_earlier; then echo "exit 0" && exit 0; fi
	started || { echo "exit none" && exit 0; }
	if [ -e "$folder/out" ] && [ -e "$folder/err" ]; then
		exec 3<"$folder/out" 4<"$folder/err"
		while command_runs "$folder"; do
			forward out <&3
			forward err <&4
			sleep 0.2
		done
		forward out <&3
		forward err <&4
	fi
	echo "exit $(grep -s . "$folder/exit" || echo none)"
	;;
forget)
	if started && succeeded; then rm -f "$folder/out" "$folder/err"; elif started; then rm -rf "$folder"; fi
	;;
esac
