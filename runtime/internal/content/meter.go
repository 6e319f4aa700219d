package content

import "io"

// Meter reports what is read of a stream of about this size.
func Meter(stream io.Reader, size int64, report func(done, total int64)) io.Reader {
	return &meter{Reader: stream, total: size, report: report}
}

type meter struct {
	io.Reader
	done, total int64
	report      func(done, total int64)
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.done += int64(n)
	m.report(m.done, max(m.done, m.total))
	return n, err
}
