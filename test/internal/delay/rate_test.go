package delay

import (
	"encoding/binary"
	"testing"
	"time"
)

// perMillisecond is the bytes that 100 Mbit/s carries in a millisecond.
const perMillisecond = 12_500

func TestFramesAreSentInTurnAndIdleTimeIsNotSavedUp(t *testing.T) {
	q, start := queue{rate: 100}, time.Unix(0, 0)
	for i, c := range []struct{ arrives, sent time.Duration }{{0, 1}, {0, 2}, {1, 3}, {50, 51}, {50, 52}} {
		sent, ok := q.admit(start.Add(c.arrives*time.Millisecond), perMillisecond)
		if !ok || sent.Sub(start) != c.sent*time.Millisecond {
			t.Errorf("frame %d: sent after %s, %t", i, sent.Sub(start), ok)
		}
	}
}

func TestAFloodGetsTheRateAndWaitsNoLongerThanTheQueue(t *testing.T) {
	q, start := queue{rate: 100}, time.Unix(0, 0)
	var inFirstSecond int
	for now := start; now.Sub(start) < time.Second; now = now.Add(time.Millisecond / 4) {
		sent, ok := q.admit(now, perMillisecond)
		if ok && sent.Sub(now) > longestWait+time.Millisecond {
			t.Fatalf("a frame waits for %s", sent.Sub(now))
		}
		if ok && sent.Sub(start) <= time.Second {
			inFirstSecond++
		}
	}
	if inFirstSecond != 1000 {
		t.Errorf("%d frames were sent in a second", inFirstSecond)
	}
}

func TestWithNoRateNothingWaitsOrIsDropped(t *testing.T) {
	q, now := queue{}, time.Unix(0, 0)
	for range 1000 {
		if sent, ok := q.admit(now, largestFrame); !ok || !sent.Equal(now) {
			t.Fatalf("sent after %s, %t", sent.Sub(now), ok)
		}
	}
}

func TestEverySegmentPaysForItsHeaders(t *testing.T) {
	const tcp, headers, segment = 34, 66, 1448
	for _, c := range []struct {
		payload     int
		segmentSize uint16
		want        int64
	}{{0, 0, headers}, {segment, 0, 1514}, {10 * segment, segment, 10 * 1514}, {10*segment + 1, segment, 10*1514 + headers + 1}} {
		read := make([]byte, tapHeader+headers+c.payload)
		binary.NativeEndian.PutUint16(read[segmentSizeAt:], c.segmentSize)
		binary.NativeEndian.PutUint16(read[checksumStartAt:], tcp)
		read[tapHeader+tcp+tcpLengthAt] = (headers - tcp) / 4 << 4
		if got := wireBytes(read); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestARateNeedsItsUnitAndAWholeNumber(t *testing.T) {
	for text, want := range map[string]Rate{"100mbit": 100, "1Mbit": 1, "off": 0} {
		got, err := ParseRate(text)
		again, againErr := ParseRate(got.String())
		if got != want || again != want || err != nil || againErr != nil {
			t.Errorf("%s: got %s, %v, then %s, %v", text, got, err, again, againErr)
		}
	}
	for _, text := range []string{"", "100", "mbit", "0mbit", "-1mbit", "1.5mbit", "1gbit", "100001mbit"} {
		if got, err := ParseRate(text); err == nil {
			t.Errorf("%q gives %s", text, got)
		}
	}
}
