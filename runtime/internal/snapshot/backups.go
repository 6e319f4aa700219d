package snapshot

import "time"

// Backups is how a master's scheduled etcd snapshots fare. Times are by the master's own clock, which also names the files.
type Backups struct {
	// Now is zero if the master has no schedule. Since is when it got one, or last booted.
	Now, Since time.Time
	// Newest holds the path of each owner's newest snapshot in the folder, which masters and clusters may share.
	Newest []string
	// Unlisted says that the folder did not answer, so that Newest is unknown.
	Unlisted bool
	// Failure is why the last try took none, or empty.
	Failure BackupFailure
	// Trying says that a snapshot is due, and is being taken, or waits for its turn or another try.
	Trying bool
}

// BackupFailure is the exit code of backup.sh.
type BackupFailure string

// The failures that backup.sh tells apart.
const (
	NoRoom       BackupFailure = "30"
	NoQuorum     BackupFailure = "31"
	DoubtfulKeys BackupFailure = "32"
)
