package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// sshConfig reads the user's and the system's ssh_config. The usual library
// rejects a whole file for one Match line that it does not know, and looks for
// includes in a home folder of its own choosing.
type sshConfig struct {
	home, system string

	once       sync.Once
	directives []directive
	err        error
}

// directive is one line of ssh_config.
type directive struct {
	keyword  string // in lower case
	args     []string
	raw      string        // the arguments as written, for ProxyCommand
	included [][]directive // the files of an Include
}

const maxIncludeDepth = 16

func (c *sshConfig) load() ([]directive, error) {
	c.once.Do(func() {
		var files [][]directive
		for _, path := range []string{filepath.Join(c.home, ".ssh", "config"), filepath.Join(c.system, "ssh_config")} {
			file, err := c.read(path, filepath.Dir(path), 0)
			if err != nil {
				c.err = err
				return
			}
			files = append(files, file)
		}
		c.directives = []directive{{keyword: "include", included: files}}
	})
	return c.directives, c.err
}

func (c *sshConfig) read(path, base string, depth int) ([]directive, error) {
	if depth > maxIncludeDepth {
		return nil, fmt.Errorf("%s: Include lines form a loop; remove one of them", path)
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || (errors.Is(err, fs.ErrPermission) && base == c.system) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read ssh_config: %w", err)
	}
	var file []directive
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\uFEFF"), "\n") {
		d, err := parseDirective(line)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		if d.keyword == "include" {
			if d.included, err = c.include(d.args, base, depth+1); err != nil {
				return nil, err
			}
		}
		if len(d.args) > 0 {
			file = append(file, d)
		}
	}
	return file, nil
}

func (c *sshConfig) include(patterns []string, base string, depth int) (files [][]directive, _ error) {
	for _, pattern := range patterns {
		pattern = expandHome(pattern, c.home)
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(base, pattern)
		}
		paths, _ := filepath.Glob(pattern) // a malformed pattern matches nothing, as in ssh
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				continue
			}
			file, err := c.read(path, base, depth)
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

func parseDirective(line string) (directive, error) {
	line = strings.TrimSpace(line)
	end := strings.IndexAny(line, " \t=")
	if end < 0 || line[0] == '#' {
		return directive{}, nil
	}
	d := directive{keyword: strings.ToLower(line[:end])}
	d.raw = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line[end:]), "="))

	var word []byte
	var quote byte
	inWord := false
	for i := 0; i < len(d.raw); i++ {
		switch c := d.raw[i]; {
		case c == '\\' && i+1 < len(d.raw) && strings.IndexByte(`\"' `, d.raw[i+1]) >= 0:
			i++
			word, inWord = append(word, d.raw[i]), true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, inWord = c, true
		case quote == 0 && (c == ' ' || c == '\t'):
			if inWord {
				d.args = append(d.args, string(word))
			}
			word, inWord = word[:0], false
		case c == '#' && !inWord:
			return d, nil
		default:
			word, inWord = append(word, c), true
		}
	}
	if quote != 0 {
		return directive{}, errors.New("a quote is not closed")
	}
	if inWord {
		d.args = append(d.args, string(word))
	}
	return d, nil
}

// lookup gathers the settings that apply to one host. As in ssh, the first
// value of a keyword wins, except that identities add up.
type lookup struct {
	alias, localUser, home string
	values                 map[string][]string
}

func (l *lookup) apply(ctx context.Context, file []directive) {
	active := true
	for _, d := range file {
		switch {
		case d.keyword == "host":
			active = matchList(d.args, l.alias)
		case d.keyword == "match":
			active = l.matches(ctx, d.args)
		case !active:
		case d.keyword == "include":
			for _, included := range d.included {
				l.apply(ctx, included)
			}
		case d.keyword == "identityfile" || d.keyword == "certificatefile":
			l.values[d.keyword] = append(l.values[d.keyword], d.args[0])
		case d.keyword == "proxyjump" || d.keyword == "proxycommand":
			if l.values["proxyjump"] == nil && l.values["proxycommand"] == nil {
				l.values[d.keyword] = d.args
				if d.keyword == "proxycommand" {
					l.values[d.keyword] = []string{d.raw}
				}
			}
		case l.values[d.keyword] == nil:
			l.values[d.keyword] = d.args
		}
	}
}

// matches judges a Match line. A criterion that is not known skips its block.
func (l *lookup) matches(ctx context.Context, args []string) bool {
	for len(args) > 0 {
		name, value, joined := strings.Cut(args[0], "=")
		name, negated := strings.CutPrefix(strings.ToLower(name), "!")
		args = args[1:]
		if !joined && name != "all" && name != "final" && name != "canonical" {
			if len(args) == 0 {
				return false
			}
			value, args = args[0], args[1:]
		}
		patterns := strings.Split(value, ",")
		var met bool
		switch name {
		case "all", "final":
			met = true
		case "canonical":
		case "host":
			met = matchList(patterns, l.hostName())
		case "originalhost":
			met = matchList(patterns, l.alias)
		case "user":
			met = matchList(patterns, l.user())
		case "localuser":
			met = matchList(patterns, l.localUser)
		case "tagged":
			met = matchList(patterns, l.get("tag", ""))
		case "exec":
			command, err := l.command(value)
			if err != nil {
				return false
			}
			met = shelter(exec.CommandContext(ctx, "/bin/sh", "-c", command)).Run() == nil
		default:
			return false
		}
		if met == negated {
			return false
		}
	}
	return true
}

func (l *lookup) get(keyword, fallback string) string {
	if v := l.values[keyword]; len(v) > 0 {
		return v[0]
	}
	return fallback
}

func (l *lookup) yes(keyword string) bool {
	v := strings.ToLower(l.get(keyword, ""))
	return v == "yes" || v == "true"
}

func (l *lookup) user() string { return l.get("user", "root") }

func (l *lookup) hostName() string {
	return strings.NewReplacer("%%", "%", "%h", l.alias).Replace(l.get("hostname", "%h"))
}

// matchList says whether s matches one of the patterns and none of the negated ones.
func matchList(patterns []string, s string) bool {
	matched := false
	for _, p := range patterns {
		p, negated := strings.CutPrefix(p, "!")
		if wildcard(strings.ToLower(p), strings.ToLower(s)) {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}

// wildcard knows only * and ?; path.Match would misread the brackets in [host]:port.
func wildcard(pattern, s string) bool {
	p, i, star, resume := 0, 0, -1, 0
	for i < len(s) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, i
			p++
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == s[i]):
			p, i = p+1, i+1
		case star >= 0:
			resume++
			p, i = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}

func expandHome(path, home string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(home, path[1:])
	}
	return path
}
