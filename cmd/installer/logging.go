package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/installer/installer/runtime"
)

const keptLogs = 50

// sink is a logrus hook that writes the entries up to a level in a format of its own.
type sink struct {
	level  logrus.Level
	format logrus.Formatter
	out    func() io.Writer
}

func (s sink) Levels() []logrus.Level { return logrus.AllLevels[:s.level+1] }

func (s sink) Fire(entry *logrus.Entry) error {
	line, err := s.format.Format(entry)
	if err == nil {
		// After an error logrus skips the other hooks, so a terminal that has gone would end the log file too.
		_, _ = s.out().Write(line)
	}
	return err
}

func textLog() logrus.Formatter {
	return &logrus.TextFormatter{DisableColors: true, FullTimestamp: true, TimestampFormat: "2006-01-02T15:04:05.000Z07:00"}
}

// logger logs to standard error only on request, since the progress view says the same.
func (a *app) logger() *logrus.Logger {
	if a.log != nil {
		return a.log
	}
	a.log = logrus.New()
	a.log.SetOutput(io.Discard)
	a.log.SetLevel(logrus.DebugLevel)
	level := logrus.InfoLevel
	if a.verbose {
		level = logrus.DebugLevel
	}
	switch {
	case a.logFormat == "json":
		a.log.AddHook(sink{level, &logrus.JSONFormatter{TimestampFormat: time.RFC3339Nano}, func() io.Writer { return a.stderr }})
	case a.verbose:
		a.log.AddHook(sink{level, textLog(), func() io.Writer { return a.view }})
	}
	return a.log
}

// keepLog also writes the run's whole log into the cluster's state folder.
func (a *app) keepLog(cluster, command string) error {
	if a.dryRun {
		return nil
	}
	state, err := runtime.StateDir(cluster)
	if err != nil {
		return err
	}
	dir := filepath.Join(state, "logs")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("%w\n  set XDG_STATE_HOME to a folder that you can write to", err)
	}
	if old, err := os.ReadDir(dir); err == nil {
		for _, entry := range old[:max(len(old)-keptLogs, 0)] {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // An old log that stays does no harm.
		}
	}
	name := fmt.Sprintf("%s-%s.log", time.Now().UTC().Format("20060102T150405Z"), command)
	if a.logFile, err = os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	a.logger().AddHook(sink{logrus.DebugLevel, textLog(), func() io.Writer { return a.logFile }})
	return nil
}
