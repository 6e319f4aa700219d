package delay

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Rate is in Mbit/s. Zero is no limit.
type Rate int

const highestRate Rate = 100_000

// ParseRate reads a rate such as 100mbit, or "off".
func ParseRate(text string) (Rate, error) {
	if text == "off" {
		return 0, nil
	}
	digits, hasUnit := strings.CutSuffix(strings.ToLower(text), "mbit")
	number, err := strconv.Atoi(digits)
	if rate := Rate(number); hasUnit && err == nil && rate >= 1 && rate <= highestRate {
		return rate, nil
	}
	return 0, fmt.Errorf("%q is not a rate: write one like 100mbit, from 1mbit to %s, or off", text, highestRate)
}

// String gives what ParseRate reads.
func (r Rate) String() string {
	if r == 0 {
		return "off"
	}
	return strconv.Itoa(int(r)) + "mbit"
}

// TimeFor is how long that many bytes occupy the line.
func (r Rate) TimeFor(bytes int64) time.Duration {
	if r == 0 {
		return 0
	}
	return time.Duration(bytes*8) * time.Microsecond / time.Duration(r)
}

// longestWait bounds the queue. TCP fills a link whose queue holds a round trip, and the rest is room for many flows' least windows.
const longestWait = 100 * time.Millisecond

// queue is the sending end of one direction. It keeps only a time, so a process that wakes late costs the line none of its rate.
type queue struct {
	rate Rate
	// idleAt is when the last frame that was admitted has been sent.
	idleAt time.Time
}

// admit gives the time at which a frame that arrives now has been sent. A full queue drops it, as a router's does.
func (q *queue) admit(now time.Time, bytes int64) (sent time.Time, ok bool) {
	wait := max(q.idleAt.Sub(now), 0)
	if wait > longestWait {
		return time.Time{}, false
	}
	q.idleAt = now.Add(wait + q.rate.TimeFor(bytes))
	return q.idleAt, true
}

// The tap puts a virtio_net_hdr before each frame.
const (
	tapHeader                      = 10
	segmentSizeAt, checksumStartAt = 4, 6
	// tcpLengthAt is the byte of a TCP header whose upper half is its length in words.
	tcpLengthAt = 12
)

// wireBytes counts a frame's headers once for each segment that a real card would make of it.
// Otherwise one fast flow, whose frames are large, would get more through than many slow ones.
func wireBytes(read []byte) int64 {
	if len(read) <= tapHeader {
		return 0
	}
	frame := read[tapHeader:]
	segmentSize := int(binary.NativeEndian.Uint16(read[segmentSizeAt:]))
	tcp := int(binary.NativeEndian.Uint16(read[checksumStartAt:]))
	if segmentSize == 0 || tcp+tcpLengthAt >= len(frame) {
		return int64(len(frame))
	}
	headers := tcp + 4*int(frame[tcp+tcpLengthAt]>>4)
	furtherSegments := max(len(frame)-headers-1, 0) / segmentSize
	return int64(len(frame) + furtherSegments*headers)
}
