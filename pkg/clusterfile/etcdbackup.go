package clusterfile

import (
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// EtcdBackup schedules snapshots on the masters. It is empty if etcd is external.
type EtcdBackup struct {
	Schedule Schedule `json:"schedule,omitempty" doc:"An interval such as 6h, a time of day in UTC such as 02:30, or never. Default: 6h."`
	Keep     Count    `json:"keep,omitempty" doc:"How many each master keeps. Default: 5, or 10 if you give a schedule."`
	Dir      string   `json:"dir,omitempty" doc:"A folder on the masters that outlasts delete and reset. Default: backups in dataDirs.installer."`
}

// Enabled says whether the masters take snapshots.
func (b EtcdBackup) Enabled() bool { return b.Schedule != "" && b.Schedule != Never }

// Schedule is an interval, written as a Duration, a time of day in UTC, written 02:30, or Never.
type Schedule string

// Never is the schedule of masters that take no snapshots.
const Never Schedule = "never"

// Count is a number of things, from 1 to 10,000.
type Count int

const shortestInterval = 10 * time.Second

var timeOfDay = regexp.MustCompile(`^([01]?\d|2[0-3]):[0-5]\d$`)

// Interval is zero for a time of day, and for Never.
func (s Schedule) Interval() time.Duration {
	var d Duration
	_ = d.UnmarshalText([]byte(s)) // What is no duration leaves it zero.
	return time.Duration(d)
}

// UnmarshalText also reads "hourly" and "daily".
func (s *Schedule) UnmarshalText(text []byte) error {
	given := Schedule(text)
	switch {
	case given == Never:
		*s = Never
	case given == "hourly":
		*s = "1h"
	case given == "daily":
		*s = "00:00"
	case timeOfDay.Match(text):
		*s = Schedule(fmt.Sprintf("%05s", text))
	case given.Interval() >= shortestInterval:
		*s = Schedule(Duration(given.Interval()).String())
	default:
		return fmt.Errorf("%q is not a schedule; write an interval of %s or more such as 6h, a time of day in UTC such as 02:30, or never",
			tree.Clip(string(text)), shortestInterval)
	}
	return nil
}

// String writes a decimal number.
func (c Count) String() string { return strconv.Itoa(int(c)) }

// UnmarshalText reads a decimal number.
func (c *Count) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(string(text))
	if err != nil || n < 1 || n > 10000 {
		return fmt.Errorf("%q is not a whole number from 1 to 10000", tree.Clip(string(text)))
	}
	*c = Count(n)
	return nil
}

// defaultBackup keeps fewer than a schedule that is given, since nobody has set a disk aside for snapshots that nobody asked for.
func defaultBackup() EtcdBackup { return EtcdBackup{Schedule: "6h", Keep: 5} }

// checkBackup also completes the section.
func (d *decoder) checkBackup() {
	const section = "spec.etcd.backup."
	b := &d.cluster.Spec.Etcd.Backup
	switch {
	case d.given(section+"schedule") == nil:
		b.Schedule = defaultBackup().Schedule
		fill(d, &b.Keep, defaultBackup().Keep)
	case b.Enabled():
		fill(d, &b.Keep, 10)
	}
	if b.Dir == "" {
		return
	}
	var err error
	if b.Dir, err = checkDataDir(b.Dir); err != nil {
		d.Fault(d.place(section+"dir"), "must be a folder of its own such as /var/backups/etcd: an absolute path of letters, digits and . _ - /")
	}
	erased := []string{"/var/lib/kubelet", "/var/log/pods", "/var/log/containers", "/var/log/kubernetes", "/opt/containerd"}
	for _, f := range fieldsOf(fieldAt(&d.cluster, "spec.dataDirs").value) {
		erased = append(erased, f.value.String())
	}
	for _, dir := range erased {
		if b.Dir != "" && dir != "" && within(b.Dir, dir) {
			d.Fault(d.place(section+"dir"), "lies in %s, which is erased when its host leaves; choose another folder, or leave dir out", dir)
			return
		}
	}
}
