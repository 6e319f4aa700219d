package scrub

import (
	"regexp"
	"strings"
)

// shapes tell a secret by itself, or by what stands around it. The first group is the secret. Each starts with fixed text.
var shapes = []*regexp.Regexp{
	regexp.MustCompile(`(eyJ[\w-]{6,}\.[\w-]{6,}\.[\w.-]*)`),
	regexp.MustCompile(`(\$2[abxy]\$\d\d\$[./\w]{53})`),
	regexp.MustCompile(`(AGE-SECRET-KEY-\w+)`),
	regexp.MustCompile(`Bearer +([\w.~+/=-]{8,})`),
	regexp.MustCompile(`bearer +([\w.~+/=-]{16,})`),
	regexp.MustCompile(`Basic +([a-z]*[A-Z0-9+/][\w+/]{3,}=*)`),
	// A user name with no real password is a token. What comes before a digest is an image.
	regexp.MustCompile(`://([^\s/:"]+)(?::|:x-oauth-basic)?@(?:sha256:)?`),
	// A password may hold an unescaped @ or /, but a port with a path is none.
	regexp.MustCompile(`://[^\s/:"\[]*:(\d+|\d*[^\s\d/"][^\s"]*|/[^\s"]*)@`),
	regexp.MustCompile(` --?(?:u|user|proxy-user|creds)[ =]['"]?[^\s:]+:(\S+)`),
}

func tokens(text string) (spans []span) {
	for _, shape := range shapes {
		for _, match := range shape.FindAllStringSubmatchIndex(text, -1) {
			if !strings.HasSuffix(text[match[3]:match[1]], "@sha256:") {
				spans = append(spans, span{match[2], match[3]})
			}
		}
	}
	// A bootstrap token is six and sixteen small letters or digits. So is the end of an event's name, after a dash.
	for dot := range occurrences(text, ".") {
		start, end := backward(text, dot, isLowerOrDigit), forward(text, dot+1, isLowerOrDigit)
		if dot-start == 7 && byteAt(text, start-1) == '\\' {
			start++ // It follows an escaped line break.
		}
		if dot-start == 6 && end-dot == 17 && (byteAt(text, start-1) != '-' || strings.Trim(text[dot+1:end], "0123456789abcdef") != "") {
			spans = append(spans, span{start, end})
		}
	}
	return spans
}
