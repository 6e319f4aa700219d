#!/bin/sh
# schedule.sh on SUM | off FILE...: start or end this master's scheduled snapshots. Those already taken stay.
. ./lib.sh
timer=installer-backup.timer
rm -f "$stamps/backups"
if [ "$1" = on ]; then
	receive
	systemctl enable --quiet --no-reload $timer
	systemctl daemon-reload
	systemctl restart $timer
	stamp backups "$2"
else
	shift
	end_schedule
	# The files go while the host's record, which arrives on standard input, still lists them.
	rm -f "$@"
	systemctl daemon-reload
	receive
fi
