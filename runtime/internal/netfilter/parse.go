package netfilter

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// nftWord is a quoted text, a comment, a continued line, a mark, or a plain word.
	nftWord      = regexp.MustCompile(`"[^"\n]*"|#.*|\\\n|[{};\n]|[^\s{};"#\\]+`)
	iptablesWord = regexp.MustCompile(`"(\\.|[^"\\])*"|\S+`)
)

// ParseIPTables reads the filter table, as iptables-save prints it.
func ParseIPTables(lines []string, ipv6 bool) (bases []Chain) {
	t, family := &table{chains: map[string][]rule{}}, "ip"
	if ipv6 {
		family = "ip6"
	}
	for _, line := range lines {
		switch words := iptablesWord.FindAllString(line, -1); {
		case len(words) < 2:
		case words[0] == ":FORWARD" || words[0] == ":INPUT":
			name := words[0][1:]
			bases = append(bases, Chain{family, "filter", name, strings.ToLower(name), words[1] == "DROP", t})
		case words[0] == "-A":
			t.chains[words[1]] = append(t.chains[words[1]], iptablesRule(line, words[2:]))
		}
	}
	return bases
}

func iptablesRule(text string, words []string) rule {
	r := rule{text: text}
	for i := 0; i < len(words)-1; i++ {
		switch flag, value := words[i], words[i+1]; flag {
		case "--comment":
			i++
		case "-j", "-g":
			r.verdict, r.target = iptablesVerdict(flag, value), value
			return r
		default:
			r.match = append(r.match, flag)
		}
	}
	return rule{}
}

// iptablesVerdict takes a target such as LOG for an empty chain, from which a packet comes back too.
func iptablesVerdict(flag, target string) verdict {
	switch {
	case target == "ACCEPT":
		return accept
	case target == "DROP" || target == "REJECT":
		return drop
	case target == "RETURN":
		return back
	case target == "NFQUEUE" || strings.HasPrefix(target, "cali-"): // Calico's chains are too long to be read.
		return unknown
	case flag == "-g":
		return goTo
	}
	return jump
}

// ParseNFT reads what nft lists, or a file in that form.
func ParseNFT(text string) []Chain {
	var p nftParser
	for _, word := range nftWord.FindAllString(text+"\n", -1) {
		if word[0] != '#' && word[0] != '\\' {
			p.take(word)
		}
	}
	for _, base := range p.bases {
		base.table.incomplete = p.incomplete
	}
	return slices.DeleteFunc(p.bases, func(c Chain) bool {
		return c.Hook != Forward && c.Hook != Input || !slices.Contains([]string{"ip", "ip6", "inet"}, c.Family) || slices.Contains(p.dormant, c.table)
	})
}

type nftParser struct {
	bases      []Chain
	dormant    []*table
	incomplete bool

	// open is the table, and the chain, in which the statement stands. Another object of a table is a chain with no name.
	open      Chain
	blocks    int
	sets      int
	statement []string
}

func (p *nftParser) take(word string) {
	switch {
	case word == "{" && p.sets == 0 && p.opens():
		p.blocks, p.statement = p.blocks+1, nil
	case word == "{":
		p.sets, p.statement = p.sets+1, append(p.statement, word)
	case word == "}" && p.sets > 0:
		p.sets, p.statement = p.sets-1, append(p.statement, word)
	case word == "}":
		p.end()
		p.blocks = max(p.blocks-1, 0)
	case word != ";" && word != "\n":
		p.statement = append(p.statement, word)
	case p.sets == 0:
		p.end()
	}
}

// opens says whether a brace after the statement so far begins a block.
func (p *nftParser) opens() bool {
	switch s := p.statement; {
	case p.blocks == 0 && len(s) == 2 && s[0] == "table":
		p.open = Chain{Family: "ip", Table: s[1], table: &table{chains: map[string][]rule{}}}
	case p.blocks == 0 && len(s) == 3 && s[0] == "table":
		p.open = Chain{Family: s[1], Table: s[2], table: &table{chains: map[string][]rule{}}}
	case p.blocks == 1 && len(s) == 2 && s[0] == "chain":
		p.open.Name = s[1]
	case p.blocks == 1:
		p.open.Name = ""
	default:
		return false
	}
	return true
}

func (p *nftParser) end() {
	s := p.statement
	p.statement = nil
	switch hook := slices.Index(s, "hook"); {
	case len(s) == 0:
	case slices.Contains([]string{"include", "add", "insert"}, s[0]) && (p.blocks < 2 || s[0] == "include"):
		p.incomplete = true
	case p.blocks == 1 && s[0] == "flags" && strings.Contains(strings.Join(s, " "), "dormant"):
		p.dormant = append(p.dormant, p.open.table)
	case p.blocks != 2 || p.open.Name == "":
	case s[0] == "type" && hook > 0 && hook < len(s)-1:
		base := p.open
		base.Hook = s[hook+1]
		p.bases = append(p.bases, base)
	case s[0] == "policy":
		if last := len(p.bases) - 1; last >= 0 && p.bases[last].table == p.open.table && p.bases[last].Name == p.open.Name {
			p.bases[last].dropsByPolicy = slices.Contains(s, "drop")
		}
	default:
		p.open.table.chains[p.open.Name] = append(p.open.table.chains[p.open.Name], nftRule(s))
	}
}

func nftRule(words []string) rule {
	r := rule{text: strings.Join(words, " ")}
	if slices.Contains(words, "vmap") {
		// Whatever its keys match may be accepted.
		r.match, r.verdict = words, unknown
		return r
	}
	verdicts := map[string]verdict{"accept": accept, "drop": drop, "reject": drop, "return": back, "jump": jump, "goto": goTo, "queue": unknown}
	for i := 0; i < len(words); i++ {
		switch word := words[i]; {
		case verdicts[word] != goOn:
			r.verdict, r.target = verdicts[word], words[min(i+1, len(words)-1)]
			return r
		case word == "counter" || word == "log":
		case slices.Contains([]string{"packets", "bytes", "prefix", "level", "comment"}, word):
			i++
		default:
			r.match = append(r.match, word)
		}
	}
	return r
}
