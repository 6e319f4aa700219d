package main

import (
	"fmt"
	"io"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/installer/installer/internal/state"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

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

func stateFolder(file *clusterfile.Cluster) (state.Folder, error) {
	dir, err := runtime.StateDir(file.Metadata.Name)
	return state.Folder(dir), err
}

// keepLog also writes the run's whole log into the cluster's state folder.
func (a *app) keepLog(file *clusterfile.Cluster, command string) error {
	if a.dryRun {
		return nil
	}
	folder, err := stateFolder(file)
	if err != nil {
		return err
	}
	if a.logFile, err = folder.OpenLog(command, state.IDs(file.Spec.Masters)); err != nil {
		return fmt.Errorf("%w\n  set XDG_STATE_HOME to a folder that you can write to", err)
	}
	a.logger().AddHook(sink{logrus.DebugLevel, textLog(), func() io.Writer { return a.logFile }})
	return nil
}

// identified files the log under its cluster, once the hosts have said which that is.
func (a *app) identified(id string) {
	a.clusterID = id
	if a.logFile == nil {
		return
	}
	if err := a.logFile.Assign(id); err != nil {
		a.logger().WithError(err).Warn("the log stays where it is")
	}
}
